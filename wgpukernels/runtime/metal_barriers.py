"""Rewriting a shader so that Apple's compiler cannot move a load across a barrier (gfx-rs/wgpu#4500).

naga hands each workgroup variable and buffer to a Metal kernel as an argument. That compiler takes it that
nothing but the argument reaches this memory, not even a barrier. So if a thread uses one address on both
sides of a barrier, it may get the value from before, and miss what another thread wrote.

The cure is that no two sides of a barrier seem to share an address. Each subscript gains `wk_offset`, and
each barrier adds to that a zero which the compiler cannot know:

    shares[0] = 1.0;          shares[u32(0) + wk_offset] = 1.0;
    workgroupBarrier();       workgroupBarrier(); wk_offset += zero;
    let x = shares[0];        let x = shares[u32(0) + wk_offset];

A workgroup variable that is also used whole becomes the first of an array of two. In an array of one, the
bounds check would turn the subscript back into a constant. Atomics are safe as they are.
"""

import re
from collections.abc import Iterator

from .declarations import Variable, array_parts, closing, length, resolved, uses, variables

_BARRIER = re.compile(r"\b(?:workgroup|storage)Barrier\b")
_UNIFORM_LOAD = re.compile(r"\bworkgroupUniformLoad\s*\(")
_SUBSCRIPT = re.compile(r"\s*\[")
_MEMBERS_SUBSCRIPT = re.compile(r"(\s*\.\s*\w+)*\s*\[")
_FUNCTIONS = """
var<private> wk_offset: u32;
fn wk_advance() -> u32 {{ wk_offset += {zero}; return 0u; }}
fn wk_workgroupBarrier() {{ workgroupBarrier(); wk_advance(); }}
fn wk_storageBarrier() {{ storageBarrier(); wk_advance(); }}
"""


def with_metal_barriers(code: str, zero: str) -> str:
    """`code` has no comments, and keeps its lines. `zero` is WGSL for a uniform that holds 0."""
    workgroup, storage = _shared(code)
    if not (workgroup or storage):
        return code
    # Each edit goes on one character, so that it moves no other.
    edited = list(code)

    def surround(first: int, last: int, before: str, after: str) -> None:
        edited[first] = before + edited[first]
        edited[last] += after

    for barrier in _BARRIER.finditer(code):
        surround(barrier.start(), barrier.start(), "wk_", "")
    # A uniform load is a barrier too. The array puts `wk_advance` after it, in an expression of any type.
    loads = [range(load.start(), closing(code, load.end() - 1)) for load in _UNIFORM_LOAD.finditer(code)]
    for load in loads:
        surround(load.start, load.stop, "array(", ")[wk_advance()]")

    for variable in workgroup + storage:
        found = list(uses(code, variable.name))
        is_doubled = variable in workgroup and not _is_always_subscripted(code, variable, found)
        if is_doubled:
            surround(variable.type_span[0], variable.type_span[1] - 1, "array<", ", 2>")
        for use in found:
            # A uniform load reads after its barrier.
            offset = f"wk_offset + {zero}" if any(use.start() in load for load in loads) else "wk_offset"
            if is_doubled:
                edited[use.end() - 1] += f"[{offset}]"
            elif subscript := _MEMBERS_SUBSCRIPT.match(code, use.end()):
                edited[subscript.end() - 1] = "[u32("
                edited[closing(code, subscript.end() - 1)] = f") + {offset}]"
    return "".join(edited) + _FUNCTIONS.format(zero=zero)


def incurable_uses(code: str) -> Iterator[tuple[int, str]]:
    """Give the line, from 0, of each use that the rewriting cannot make safe, and what to write instead."""
    workgroup, storage = _shared(code)
    for variable in workgroup + storage:
        for use in uses(code, variable.name):
            line, before = code.count("\n", 0, use.start()), code[max(use.start() - 200, 0) : use.start()]
            fault = f"on Metal, a barrier does not protect `{variable.name}`"
            if re.search(r"=[\s(]*&[\s(]*$", before):
                yield line, f"{fault} behind a pointer; name the variable itself at each use"
            elif variable in storage and not (
                _MEMBERS_SUBSCRIPT.match(code, use.end()) or re.search(r"\(\s*&\s*$", before)
            ):
                yield line, f"{fault} unless it has a subscript; make this value an atomic"


def _shared(code: str) -> tuple[list[Variable], list[Variable]]:
    """Give the workgroup variables and the buffers that a barrier may order, apart from those of atomics."""
    has_barrier = _BARRIER.search(code) or _UNIFORM_LOAD.search(code)
    workgroup, storage = (
        [each for each in variables(code, space) if is_ordered and not _is_atomic(code, each.type)]
        for space, is_ordered in (("workgroup", has_barrier), ("storage", "storageBarrier" in code))
    )
    return workgroup, storage


def _is_atomic(code: str, kind: str) -> bool:
    array = array_parts(kind := resolved(code, kind))
    return bool(re.match(r"atomic\s*<", resolved(code, array[0]) if array else kind))


def _is_always_subscripted(code: str, variable: Variable, found: list[re.Match[str]]) -> bool:
    array = array_parts(resolved(code, variable.type))
    is_long = len(array) == 2 and length(code, array[1]) != 1
    return is_long and all(_SUBSCRIPT.match(code, use.end()) for use in found)
