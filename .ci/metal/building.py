"""Builds a WGSL kernel for the CPU from its MSL, with the freedoms that Apple's compiler has.

Those are fast-math, and taking each buffer and workgroup variable to be reached through its argument alone.
The compiler then sees no way for a barrier to change that memory, and may move a load across one.
"""

import ctypes
import hashlib
import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import NamedTuple

HERE = Path(__file__).parent
BUILT = HERE.parents[1] / "build/metal"

# A GPU's compiler inlines every function, and has no vector instructions.
_OPTIMISE = (
    "-x c++ -std=c++20 -O2 -ffast-math -fno-vectorize -fno-slp-vectorize -fno-strict-aliasing "
    "-mllvm -inline-threshold=1000000 -S -emit-llvm"
)
_FAST_MATH_MARKS = re.compile(
    r' (fast|nnan|ninf|nsz|arcp|afn|reassoc)\b|nofpclass\(.*?\)|"[\w-]+-fp-math"="true"'
)
# naga-wasm always zeroes workgroup memory with this, and wgpu never does.
_ZEROING = re.compile(r"\n    if \(.*\) \{\n(        .*\n)+    \}\n    metal::threadgroup_barrier.*")
_BUILTINS = {
    "threadgroup_position_in_grid": "group",
    "threadgroups_per_grid": "grid",
    "thread_position_in_grid": "group * size + place",
    "thread_position_in_threadgroup": "place",
    "thread_index_in_threadgroup": "index",
}


class Program(NamedTuple):
    library: ctypes.CDLL
    lines: list[str]  # of its source
    slots: list[int]  # the binding of each buffer argument
    sized: list[int]  # the bindings whose sizes it takes, as one more argument


@cache
def _translator() -> subprocess.Popen[str]:
    return subprocess.Popen(["node", HERE.parent / "shaders/msl.mjs"], stdin=PIPE, stdout=PIPE, text=True)


def as_msl(wgsl: str) -> str:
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
    cpp = re.sub(r"\b\d+\.\d+(e-?\d+)?\b|\b\d+e-?\d+\b", r"\g<0>f", cpp)
    return re.sub(
        r"\.([xyzw]{2,4})\b",
        lambda found: f".swizzle<{','.join(str('xyzw'.index(c)) for c in found[1])}>()",
        cpp,
    )


def _library(cpp: str) -> ctypes.CDLL:
    """Build the source, or find the library that an earlier run built from it."""
    source = f"{(HERE / 'metal.h').read_text()}#line 1\n{cpp}\n{(HERE / 'workgroup.h').read_text()}"
    path = BUILT / f"{hashlib.sha1((os.environ['CLANG'] + _OPTIMISE + source).encode()).hexdigest()}.so"
    if not path.exists():
        optimised = _clang(source, *_OPTIMISE.split(), "-o", "-")
        BUILT.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=BUILT) as folder:
            built = Path(folder, "kernel.so")
            # x86's own shortcuts for min, max and division are not a GPU's, so this step has no fast-math.
            _clang(_FAST_MATH_MARKS.sub("", optimised), "-x", "ir", "-shared", "-lm", "-o", built)
            built.replace(path)
    return ctypes.CDLL(str(path))


def _stem(name: str) -> str:
    """naga may add _ or _1 to a name."""
    return re.sub(r"_\d*$", "", name)


def _workgroup_size(wgsl: str, msl: str) -> str:
    """naga gives the number of threads. Any second and third axes must be plain numbers in the WGSL."""
    threads = re.findall(r"max_total_threads_per_threadgroup\((\d+)\)", msl)[0]
    _, height, depth, *_ = [*re.findall(r"@workgroup_size\((.*?)\)", wgsl)[0].split(","), 1, 1]
    return f"{threads} / {height} / {depth}, {height}, {depth}"


@cache
def program(wgsl: str) -> Program:
    msl = as_msl(wgsl)
    functions, signature, body = re.split(r"kernel void main_\((.*?)\n\) \{", msl, flags=re.DOTALL)
    declared = re.findall(r"@binding\((\d+)\)\s+var\s*<.*?>\s*(\w+)", wgsl)
    bindings = {_stem(name): int(slot) for slot, name in declared}
    arguments, slots, variables = [], [], []
    for parameter in signature.split("\n, "):
        if variable := re.match(r"\s*threadgroup (.*)& (\w+)", parameter):
            variables.append(f"{variable[1]} {variable[2]};")
            arguments.append(f"workgroup_memory.{variable[2]}")
        elif buffer := re.search(r"& (\w+)", parameter):
            arguments.append(f"memory[{len(slots)}]")
            slots += [] if buffer[1] == "_buffer_sizes" else [bindings[_stem(buffer[1])]]
        else:
            arguments.append(_BUILTINS[re.findall(r"\[\[(\w+)\]\]", parameter)[0]])
    if variables:
        body, removed = _ZEROING.subn("", body, count=1)
        assert removed, "naga no longer zeroes workgroup memory in the way that is removed here"
    unaliased = re.sub(r"((threadgroup|device|constant) .*&) ", r"\1 __restrict ", signature)
    kernel = _as_cpp(f"{functions}kernel void main_({unaliased}\n) {{{body}")
    glue = f"""
        namespace metal {{
        constexpr uint SIZE[] = {{{_workgroup_size(wgsl, msl)}}};
        static struct {{ {" ".join(variables)} }} workgroup_memory;
        static void invoke(uint3 group, uint3 grid, uint3 size, uint3 place, uint index, Memory* memory) {{
            main_({", ".join(arguments)});
        }}
        }}"""
    # The sizes are those of the arrays with no fixed length, in order, even if the kernel does not use them.
    unsized = re.findall(r"typedef .* (\w+)\[1\];", functions)
    sized = [
        bindings[_stem(name)]
        for kind, name in re.findall(r"device (\w+).*& (\w+)", signature)
        if kind in unsized
    ]
    assert "arrayLength" not in wgsl or len(sized) == len(re.findall(r"uint size\d+;", functions))
    return Program(_library(kernel + glue), kernel.split("\n"), slots, sized)
