"""Compiles each WGSL file of a folder on RADV's null device, and prints what the kernels take of it.

A row has the least and the most over a kernel's forms. With `--each`, every file has a row.
"""

import argparse
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NoReturn

import wgpu

# Headings, and the names that RADV_DEBUG=shaderstats gives them.
COLUMNS = {
    "VGPRs": "VGPRs",
    "spilled VGPRs": "Spilled VGPRs",
    "spilled SGPRs": "Spilled SGPRs",
    "scratch bytes": "Scratch size",
    "LDS bytes": "LDS size",
    "waves a SIMD": "Subgroups per SIMD",
    "instructions": "Instructions",
}


@contextmanager
def driver_log() -> Iterator[IO[str]]:
    """Collect what is written to the C library's stderr."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def statistics(device: wgpu.GPUDevice, path: Path) -> list[int]:
    module = device.create_shader_module(code=path.read_text(encoding="utf-8"))
    with driver_log() as log:
        device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
        log.seek(0)
        found = dict(re.findall(r"^([\w ]+): (\d+)$", log.read(), re.MULTILINE))
    return [int(found[name]) for name in COLUMNS.values()]


def print_row(name: str, *cells: object) -> None:
    print(f"{name:<30}", *(f"{cell:>14}" for cell in cells))


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", action="store_true")
    arguments = parser.parse_args()

    (adapter,) = (each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["vendor"] == "radv")
    with driver_log():  # of wgpu's own shaders
        device = adapter.request_device_sync()
    paths, failures, start = sorted(arguments.folder.glob("*.wgsl")), 0, time.perf_counter()
    rows: dict[str, list[list[int]]] = defaultdict(list)
    for path in paths:
        try:
            counts = statistics(device, path)
        except wgpu.GPUError as error:
            failures += 1
            print(f"{path.name}: {error}")
        else:
            rows[path.stem if arguments.each else path.stem.partition("-")[0]].append(counts)

    print(f"{adapter.info['device']}, {adapter.info['description']}: {time.perf_counter() - start:.0f} s")
    print_row("kernel", "forms", *COLUMNS)
    for name, forms in rows.items():
        ranges = (sorted({min(column), max(column)}) for column in zip(*forms, strict=True))
        print_row(name, len(forms), *("-".join(map(str, ends)) for ends in ranges))
    print(f"amd: {len(paths) - failures} passed, {failures} failed", flush=True)
    os._exit(1 if failures or not paths else 0)  # closing the device would submit work, which it cannot take


if __name__ == "__main__":
    main()
