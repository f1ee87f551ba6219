"""A pytest plugin that runs every kernel as MSL on the CPU, optimised by clang with Metal's fast-math.

wgpu still holds the buffers. Each command takes effect as it is encoded, and so in the order of submission.
"""

import ctypes
import json
import os
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest
from wgpu import BufferUsage
from wgpu.backends.wgpu_native import GPUDevice

from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.adapters import DeviceInfo
from wgpukernels.runtime.default_tuning import default_tuning
from wgpukernels.runtime.native import Encoder

HERE = Path(__file__).parent
_OPTIMISE = (
    "-x c++ -std=c++20 -O2 -ffast-math -fno-vectorize -fno-slp-vectorize -fno-strict-aliasing -S -emit-llvm"
)
_FAST_MATH_MARKS = re.compile(
    r' (fast|nnan|ninf|nsz|arcp|afn|reassoc)\b|nofpclass\(.*?\)|"[\w-]+-fp-math"="true"'
)
_BUILTINS = {
    "threadgroup_position_in_grid": "group",
    "threadgroups_per_grid": "grid",
    "thread_index_in_threadgroup": "index",
}
_WORKGROUP_BYTES = 1 << 15
_MAC = DeviceInfo(0, "Apple M1", "Metal", "IntegratedGPU", "")


class Program(NamedTuple):
    library: ctypes.CDLL
    threads: int
    slots: list[int | None]  # the binding of each of the kernel's memory arguments, or None for scratch


@cache
def _translator() -> subprocess.Popen[str]:
    return subprocess.Popen(["node", HERE / "msl.mjs"], stdin=PIPE, stdout=PIPE, text=True)


def _as_msl(wgsl: str) -> str:
    node = _translator()
    assert node.stdin and node.stdout
    print(json.dumps(wgsl), file=node.stdin, flush=True)
    return str(json.loads(node.stdout.readline()))


def _clang(source: str, *options: str | Path) -> str:
    command = [os.environ["CLANG"], "-w", "-fPIC", *options, "-"]
    return subprocess.run(command, input=source, stdout=PIPE, text=True, check=True).stdout


def _as_cpp(msl: str) -> str:
    """Rewrite the syntax that C++ lacks. Metal's literals are float32."""
    cpp = re.sub(r"#include .*|\[\[.*?\]\]", "", msl)
    cpp = re.sub(r"\b\d+\.\d+(e-?\d+)?\b", r"\g<0>f", cpp)
    return re.sub(
        r"\.([xyzw]{2,4})\b",
        lambda found: f".swizzle<{','.join(str('xyzw'.index(c)) for c in found[1])}>()",
        cpp,
    )


def _build(cpp: str) -> ctypes.CDLL:
    optimised = _clang(cpp, "-include", HERE / "metal.h", *_OPTIMISE.split(), "-o", "-")
    with TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        # x86's own shortcuts for min, max and division are not a GPU's, so this step has no fast-math.
        _clang(_FAST_MATH_MARKS.sub("", optimised), "-x", "ir", "-shared", "-lm", "-o", library)
        return ctypes.CDLL(str(library))


@cache
def _compile(wgsl: str) -> Program:
    msl = _as_msl(wgsl)
    [(threads, signature)] = re.findall(
        r"threadgroup\((\d+)\)\]\] kernel void main_\((.*?)\n\) {", msl, re.DOTALL
    )
    bindings = {name: int(slot) for slot, name in re.findall(r"@binding\((\d+)\) +var<.*> (\w+):", wgsl)}
    arguments: list[str] = []
    slots: list[int | None] = []
    for parameter in signature.split("\n, "):
        if reference := re.search(r"& (\w+?)(_\d*)?\b", parameter):
            arguments.append(f"memory[{len(slots)}]")
            is_bound = "[[user" in parameter and reference[1] != "_buffer_sizes"
            slots.append(bindings[reference[1]] if is_bound else None)
        else:
            builtin = re.findall(r"\[\[(\w+)\]\]", parameter)[0]
            arguments.append(_BUILTINS[builtin])
    call = f"main_({', '.join(arguments)});"
    invoke = f"void invoke(uint3 group, uint3 grid, uint index, Memory* memory) {{ {call} }}"
    return Program(_build(_as_cpp(msl) + invoke), int(threads), slots)


def _dispatch(_: Any, pipeline: Any, group: Any, width: int, height: int) -> None:
    library, threads, slots = _compile(pipeline.compute["module"].code)
    queue = group.device.queue
    buffers = {entry["binding"]: entry["resource"] for entry in group.entries}
    memory = [
        bytearray(_WORKGROUP_BYTES if slot is None else queue.read_buffer(buffers[slot])) for slot in slots
    ]
    addresses = [ctypes.addressof(ctypes.c_char.from_buffer(each)) for each in memory]
    library.dispatch(width, height, threads, (ctypes.c_void_p * len(addresses))(*addresses))
    for slot, contents in zip(slots, memory, strict=True):
        if slot is not None:
            queue.write_buffer(buffers[slot], 0, contents)
    queue.submit([])


def _description(device: Any, **given: Any) -> SimpleNamespace:
    """Stands for an object that only `_dispatch` reads."""
    return SimpleNamespace(device=device, **given)


def _at_once(encode: Callable[..., None]) -> Callable[..., None]:
    def submit(encoder: Any, *arguments: Any) -> None:
        device = encoder.device
        alone = Encoder(device)
        encode(alone, *arguments)
        device.queue.submit([alone.finish()])

    return submit


def pytest_configure() -> None:
    patch = pytest.MonkeyPatch().setattr
    patch(device_module, "default_tuning", lambda *_, **__: default_tuning(_MAC, slow_compiler=False))
    patch(Encoder, "dispatch", _dispatch)
    for name in ("create_shader_module", "create_compute_pipeline", "create_bind_group"):
        patch(GPUDevice, name, _description)
    for name in ("copy", "clear"):
        patch(Encoder, name, _at_once(getattr(Encoder, name)))
    create_buffer = GPUDevice.create_buffer

    def create_readable(device: Any, *, usage: int, **others: Any) -> Any:
        extra = BufferUsage.COPY_SRC if usage & BufferUsage.UNIFORM else 0
        return create_buffer(device, usage=usage | extra, **others)

    patch(GPUDevice, "create_buffer", create_readable)
