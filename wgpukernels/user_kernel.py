"""`Kernel`: running a user's own compute shader on device arrays."""

import re
import struct
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .inputs.arrays import overlap
from .inputs.scalars import real_number, whole_number
from .runtime.array import DeviceArray, device_for, location
from .runtime.device import Device
from .runtime.limits import WORD, format_bytes
from .runtime.memory.buffers import Span
from .runtime.shaders.bindings import LayoutKey, Shader
from .runtime.shaders.declarations import closing, line_of, resolved
from .runtime.shaders.pipelines import Pipeline
from .runtime.shaders.user_code import compiled, mistake, plain_code
from .runtime.shaders.workgroup_zeroing import with_zeroing
from .runtime.submit.commands import MAX_GRID_SIDE
from .runtime.submit.launcher import Batch

_DECLARATION = re.compile(
    r"(?P<attributes>(?:@\s*\w+\s*\([^()]*\)\s*)*)\bvar\s*<\s*(?P<space>storage|uniform)\s*"
    r"(?:,\s*(?P<access>\w+)\s*)?,?\s*>\s*(?P<name>\w+)\s*:\s*(?P<type>[^;@:]*?)\s*;"
)
_LOOP = re.compile(r"\b(?:loop|for|while)\b[^{]*\{")
_BARE_VARIABLE = re.compile(r"(\bvar\b\s*(?:<\s*function\s*>\s*)?\w+\s*:([^;={}]*));")
_NOT_FOR_INT64 = re.compile(r"\b(f32|vec\df)\b|^array\s*<\s*(atomic\s*<\s*)?[iu]32\b")
_INTEGERS = {"u32": range(2**32), "i32": range(-(2**31), 2**31)}
_READ, _WRITTEN, _UNIFORM = range(3)


class _Binding(NamedTuple):
    kind: int
    name: str
    type: str


class Kernel:
    """A compute shader of your own, whose entry point is `main` and whose bindings are in group 0.

    Parameters
    ----------
    source : str
        The WGSL. It is compiled by the kernel's first call on each device.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> double = wk.Kernel('''
    ...     @group(0) @binding(0) var<storage, read_write> x: array<f32>;
    ...     @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { x[id.x] *= 2.0; }
    ... ''')
    >>> x = wk.to_device([1.0, 2.0])
    >>> double(2, x=x)
    >>> wk.sum(x)
    6.0
    """

    def __init__(self, source: str) -> None:
        self._source, code = source, plain_code("source", source)
        if not re.search(r"@\s*compute\b[^{};]*\bfn\s+main\b", code):
            raise ValueError("source must have an entry point `@compute @workgroup_size(...) fn main`")
        declared = {match.start(): self._binding(match) for match in _DECLARATION.finditer(code)}
        self._bindings = sorted(declared.values(), key=lambda binding: binding.kind)

        def renumbered(match: re.Match[str]) -> str:
            """Move a declaration to its slot in the order that a `LayoutKey` requires."""
            slot, attributes = self._bindings.index(declared[match.start()]), match["attributes"]
            return (
                f"@group(0) @binding({slot}) " + "\n" * attributes.count("\n") + match[0][len(attributes) :]
            )

        read, written, uniforms = (sum(each.kind == kind for each in self._bindings) for kind in range(3))
        names = tuple(binding.name for binding in self._bindings[: read + written])
        adapted = with_zeroing(_with_fresh_variables(_DECLARATION.sub(renumbered, code)))
        self._shader = Shader(adapted, LayoutKey(read + written, uniforms, read), names)

    def _binding(self, match: re.Match[str]) -> _Binding:
        line, reason = match.string.count("\n", 0, match.start("name")), ""
        if re.search(r"@\s*group\s*\((?!\s*0[iu]?\s*,?\s*\))", match["attributes"]):
            reason = "bindings must be in group 0"
        elif match["space"] == "uniform" and match["type"] not in ("f32", *_INTEGERS):
            reason = "a uniform must be one f32, u32 or i32"
        elif match["name"] == "workgroups":
            reason = "a binding cannot be named workgroups, as a call's first argument is"
        if reason:
            raise mistake("source", self._source, line, reason)
        if match["space"] == "uniform":
            return _Binding(_UNIFORM, match["name"], match["type"])
        return _Binding(_WRITTEN if match["access"] == "read_write" else _READ, match["name"], match["type"])

    @property
    def source(self) -> str:
        """The WGSL, as it was given."""
        return self._source

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source,)

    def __repr__(self) -> str:
        return f"Kernel(bindings: {', '.join(binding.name for binding in self._bindings)})"

    def _compiled(self, device: Device) -> Pipeline:
        def explain(line: int | None, reason: str) -> ValueError:
            if line is None and re.search("workgroup.(size|invocations)", reason, re.IGNORECASE):
                line = line_of(self._shader.source, "workgroup_size")
            return mistake("source", self._source, line, reason)

        return compiled(device, self._shader, explain)

    def __call__(self, /, workgroups: int | Sequence[int], **bindings: DeviceArray | float) -> None:
        """Start the kernel. Later calls see its results, so there is no need to wait for it.

        Parameters
        ----------
        workgroups : int or sequence of int
            How many workgroups to run along each of one to three axes.
        **bindings : DeviceArray or number
            A value for each binding, by its name in the source. A storage binding takes a `DeviceArray`,
            which `read_write` changes in place. A uniform takes a number.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> ramp = wk.Kernel('''
        ...     @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        ...     @group(0) @binding(1) var<uniform> slope: f32;
        ...     @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
        ...         y[id.x] = slope * f32(id.x);
        ...     }
        ... ''')
        >>> y = wk.empty(3)
        >>> ramp(3, y=y, slope=0.5)
        >>> float(y[2])
        1.0
        """
        batch = Batch(device_for(*bindings.values()))
        pipeline = self._compiled(batch.device)
        grid, names = _grid(workgroups), [binding.name for binding in self._bindings]
        if set(bindings) != set(names):
            raise TypeError(f"the kernel binds {sorted(names)}, and got {sorted(bindings)}")
        uniforms = [_uniform(each, bindings[each.name]) for each in self._bindings if each.kind == _UNIFORM]
        arrays = {each: _array(each, bindings[each.name]) for each in self._bindings if each.kind != _UNIFORM}
        if not all(grid):
            return
        written = {binding.name: array for binding, array in arrays.items() if binding.kind == _WRITTEN}
        _refuse_overlaps(written)
        spans = {binding.name: _bound(batch, binding.name, array) for binding, array in arrays.items()}
        batch.launch_given(pipeline, list(spans.values()), uniforms, grid)
        for name, array in written.items():
            storage, words = location(array)
            if spans[name].buffer not in storage.pages:
                storage.copy_from(batch, spans[name], words.start)
        batch.submit()


def _with_fresh_variables(code: str) -> str:
    """Give an explicit zero to each `var` in a loop that has no initial value.

    WGSL starts such a variable at zero on each turn of the loop, but wgpu does so only once.
    """
    loops = [range(loop.end(), closing(code, loop.end() - 1)) for loop in _LOOP.finditer(code)]

    def zeroed(variable: re.Match[str]) -> str:
        kind = " ".join(resolved(code, variable[2]).split())
        return (
            f"{variable[1]} = {kind}();" if any(variable.start() in loop for loop in loops) else variable[0]
        )

    return _BARE_VARIABLE.sub(zeroed, code)


def _grid(workgroups: Any) -> tuple[int, ...]:
    counts = list(workgroups) if np.ndim(workgroups) else [workgroups]
    if not 1 <= len(counts) <= 3:
        raise ValueError(f"workgroups must be one to three counts, got {len(counts)}")
    grid = [whole_number("workgroups", count, 0) for count in counts]
    if max(grid) > MAX_GRID_SIDE:
        raise ValueError(f"workgroups is {workgroups}, and the limit on each axis is {MAX_GRID_SIDE:,}")
    return *grid, *[1] * (3 - len(grid))


def _uniform(binding: _Binding, value: object) -> bytes:
    if binding.type == "f32":
        return struct.pack("<f", real_number(binding.name, value))
    allowed = _INTEGERS[binding.type]
    if (number := whole_number(binding.name, value, allowed.start)) not in allowed:
        raise ValueError(f"{binding.name} is {number:,}, past the largest {binding.type}, {allowed[-1]:,}")
    return struct.pack("<I", number % 2**32)


def _array(binding: _Binding, value: object) -> DeviceArray:
    if not isinstance(value, DeviceArray):
        raise TypeError(
            f"{binding.name} must be a DeviceArray from to_device or empty, got {type(value).__name__}"
        )
    if value.dtype != np.float32 and _NOT_FOR_INT64.search(binding.type):
        raise TypeError(
            f"{binding.name} holds {value.dtype}, which the kernel cannot read as {binding.type}; "
            "declare it as array<vec2u>, with the low word first"
        )
    return value


def _refuse_overlaps(written: dict[str, DeviceArray]) -> None:
    for (first, one), (second, other) in combinations(written.items(), 2):
        if overlap(one, other):
            raise ValueError(f"{first} and {second} share memory, and the kernel may write both")


def _bound(batch: Batch, name: str, array: DeviceArray) -> Span:
    """Give a span to bind for an array. It must start its buffer, so any other view is copied."""
    (storage, words), most = location(array), batch.device.limits.page_words
    if not 0 < len(words) <= most:
        raise ValueError(
            f"{name} has {array.size:,} values, "
            f"and a binding takes from 1 value to {format_bytes(most * WORD)}"
        )
    if not (span := storage.window(batch, words)).offset:
        return span
    batch.copy(span, copy := batch.scratch(span.words))
    return copy
