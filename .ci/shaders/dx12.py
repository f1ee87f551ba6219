"""Passes saved shaders to wgpu's own DirectX 12 back end. It needs Windows, or Wine.

With `--fxc`, Microsoft's compiler builds the shortest form of each kernel, or with `--all` every form.
Without it, every form is only translated to HLSL by wgpu's naga. Wine's own compiler comes next, and
may refuse it.
"""

import argparse
import logging
import sys
import time
from pathlib import Path

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from wgpukernels.runtime.shaders.barriers import with_firm_barriers
from wgpukernels.runtime.shaders.templates import BARRIER_ZERO

# How Wine refuses HLSL, and how it refuses what its compiler made of that.
_AFTER_TRANSLATION = ("FXC D3DCompile error", "Internal error: Call failed")


def shortest_of_each(paths: list[Path]) -> list[Path]:
    longest_first = sorted(paths, key=lambda path: (-path.stat().st_size, path.name))
    return sorted({path.stem.partition("-")[0]: path for path in longest_first}.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--fxc", action="store_true", help="Python has Microsoft's d3dcompiler_47.dll beside it"
    )
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()

    paths = sorted(arguments.folder.glob("*.wgsl"))
    if arguments.fxc and not arguments.all:
        paths = shortest_of_each(paths)
    logging.getLogger("wgpu").setLevel(logging.CRITICAL)
    # By default the device would compile a shader of wgpu's own as it opens.
    set_instance_extras(backends=["DX12"], flags=["DiscardHalLabels"], dx12_compiler="fxc")
    device = wgpu.gpu.request_adapter_sync().request_device_sync()

    failures, seconds = 0, {}
    for path in paths:
        began = time.perf_counter()
        try:
            code = with_firm_barriers(path.read_text(encoding="utf-8"), BARRIER_ZERO, "D3D12")
            module = device.create_shader_module(code=code)
            device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
        except wgpu.GPUError as error:
            if arguments.fxc or not any(each in str(error) for each in _AFTER_TRANSLATION):
                failures += 1
                print(f"{path.name}: {error}", flush=True)
        seconds[path.name] = time.perf_counter() - began
    slowest = max(seconds, key=seconds.__getitem__)
    print(
        f"{'FXC' if arguments.fxc else 'HLSL'}: {len(paths) - failures} passed, {failures} failed, "
        f"in {sum(seconds.values()):.0f} s; {slowest} took {seconds[slowest]:.1f} s"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
