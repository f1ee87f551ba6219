"""Rewriting a shader so that its barriers hold under the two compilers that break them.

**Apple's moves loads across a barrier** (gfx-rs/wgpu#4500). naga hands each workgroup variable and buffer to
a Metal kernel as an argument, and the compiler takes it that nothing else reaches that memory, not even a
barrier. So a thread that uses one address on both sides of a barrier may miss what another thread wrote.
The cure is that no two sides seem to share an address. Each subscript gains `wk_offset`, and each barrier
adds to that a zero which the compiler cannot know:

    shares[0] = 1.0;          shares[u32(0) + wk_offset] = 1.0;
    workgroupBarrier();       workgroupBarrier(); wk_offset += zero;
    let x = shares[0];        let x = shares[u32(0) + wk_offset];

A workgroup variable that is also used whole becomes the first of an array of two, and an array of one
grows to two, since a bounds check would turn its subscript back into a constant. Atomics are left alone.

**DirectX 12's FXC deletes barriers.** It keeps one only if a variable is used just before it and just after,
so a write and a read that are two barriers apart can lose both. It keeps a barrier that has a branch to
itself, so each gets one that is always taken.
"""

import re
from collections.abc import Iterator

from .declarations import Variable, array_parts, closing, length, resolved, uses, variables

_BARRIER = re.compile(r"\b(?:workgroup|storage)Barrier\b")
_UNIFORM_LOAD = re.compile(r"\bworkgroupUniformLoad\s*\(")
_SUBSCRIPT = re.compile(r"\s*\[")
_MEMBERS_SUBSCRIPT = re.compile(r"(\s*\.\s*\w+)*\s*\[")
_PLAIN_ASSIGNMENT = re.compile(r"(\s*\.\s*\w+)*[\s)]*(([-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)")
# The WGSL that each back end needs: functions to replace the barriers, and one to call after a uniform load.
_FUNCTIONS = {
    "Metal": """
var<private> wk_offset: u32;
fn wk_workgroupBarrier() { workgroupBarrier(); wk_offset += ZERO; }
fn wk_storageBarrier() { storageBarrier(); wk_offset += ZERO; }
fn wk_after_load() -> u32 { wk_offset += ZERO; return 0u; }
""",
    "D3D12": """
fn wk_workgroupBarrier() { if ZERO == 0u { workgroupBarrier(); } }
fn wk_storageBarrier() { if ZERO == 0u { storageBarrier(); } }
fn wk_after_load() -> u32 { wk_workgroupBarrier(); return 0u; }
""",
}


def with_firm_barriers(code: str, zero: str, backend: str) -> str:
    """Rewrite a shader so that this back end's compiler cannot break its barriers.

    `code` must have no comments, and its line numbers do not change. `zero` is WGSL for a uniform that is 0.
    """
    if backend not in _FUNCTIONS or not _has_barrier(code):
        return code
    # Each edit is attached to one character of the original, so that it shifts no other edit's position.
    edited = list(code)
    for barrier in _BARRIER.finditer(code):
        _surround(edited, barrier.start(), barrier.start(), "wk_", "")
    # A uniform load is a barrier too, so a call must follow it. `array(load)[call()]` does that within an
    # expression, whatever the load's type.
    loads = [range(load.start(), closing(code, load.end() - 1)) for load in _UNIFORM_LOAD.finditer(code)]
    for load in loads:
        _surround(edited, load.start, load.stop, "array(", ")[wk_after_load()]")
    if backend == "Metal":
        _add_offsets(edited, code, zero, loads)
    return "".join(edited) + _FUNCTIONS[backend].replace("ZERO", zero)


def _surround(edited: list[str], first: int, last: int, before: str, after: str) -> None:
    edited[first] = before + edited[first]
    edited[last] += after


def _add_offsets(edited: list[str], code: str, zero: str, uniform_loads: list[range]) -> None:
    workgroup, storage = _shared(code)
    for variable in workgroup + storage:
        found, array = list(uses(code, variable.name)), array_parts(resolved(code, variable.type))
        is_subscripted = len(array) == 2 and all(_SUBSCRIPT.match(code, use.end()) for use in found)
        is_doubled = variable in workgroup and not is_subscripted
        first, end = variable.type_span
        if is_doubled:
            _surround(edited, first, end - 1, "array<", ", 2>")
        elif variable in workgroup and length(code, array[1]) in (1, None):
            edited[first:end] = [each if each == "\n" else "" for each in code[first:end]]
            edited[first] += f"array<{array[0]}, max({array[1]}, 2)>"
        for use in found:
            # A uniform load takes its address before its barrier, so it needs the offset that comes next.
            is_uniform_load = any(use.start() in load for load in uniform_loads)
            offset = f"wk_offset + {zero}" if is_uniform_load else "wk_offset"
            if is_doubled:
                edited[use.end() - 1] += f"[{offset}]"
            elif subscript := _MEMBERS_SUBSCRIPT.match(code, use.end()):
                edited[subscript.end() - 1] = "[u32("
                edited[closing(code, subscript.end() - 1)] = f") + {offset}]"


def incurable_uses(code: str) -> Iterator[tuple[int, str]]:
    """Give the line, from 0, of each use that cannot be made safe on Metal, and what to write instead."""
    workgroup, storage = _shared(code)
    for variable in workgroup + storage:
        found, array = list(uses(code, variable.name)), array_parts(resolved(code, variable.type))
        is_array_of_one = len(array) == 2 and length(code, array[1]) == 1
        fault = f"on Metal, a barrier does not protect `{variable.name}`"
        for use in found:
            line, before = code.count("\n", 0, use.start()), code[max(use.start() - 200, 0) : use.start()]
            if re.search(r"\blet\b[^;=]*=[\s(]*&[\s(]*$", before):
                yield line, f"{fault} behind a pointer; name the variable itself at each use"
            # A buffer's type cannot grow to take an offset. One that is named only once needs none.
            has_no_offset = is_array_of_one or _PLAIN_ASSIGNMENT.match(code, use.end())
            if variable in storage and has_no_offset and len(found) > 1:
                yield line, f"{fault} here; make this value an atomic, or an element of an unsized array"


def _has_barrier(code: str) -> bool:
    return bool(_BARRIER.search(code) or _UNIFORM_LOAD.search(code))


def _shared(code: str) -> tuple[list[Variable], list[Variable]]:
    """Give the workgroup variables and the buffers that a barrier may order, apart from those of atomics."""
    workgroup, storage = (
        [each for each in variables(code, space) if is_ordered and not _is_atomic(code, each.type)]
        for space, is_ordered in (("workgroup", _has_barrier(code)), ("storage", "storageBarrier" in code))
    )
    return workgroup, storage


def _is_atomic(code: str, kind: str) -> bool:
    array = array_parts(kind := resolved(code, kind))
    return bool(re.match(r"atomic\s*<", resolved(code, array[0]) if array else kind))
