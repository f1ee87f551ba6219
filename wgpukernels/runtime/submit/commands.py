"""The commands that a submission holds: dispatches, copies and reading timestamps.

A dispatch or a copy can be cut into parts, which give the same result when run in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..backend.library import webgpu
from ..backend.native import Encoder
from ..errors import device_errors
from ..limits import WORD, ceil_div
from ..memory.buffers import UNIFORM, Buffer, BufferPool, Span
from ..shaders.pipelines import Pipeline
from ..shaders.templates import with_grid
from .pacing import Pace

MAX_GRID_SIDE = 65_535
# Copying a word takes about as long as this many terms.
_COPY_TERMS = 4


def grid_for(groups: int) -> tuple[int, int]:
    """Give the width and height of a grid for this many workgroups. It may hold a few more."""
    height = ceil_div(groups, MAX_GRID_SIDE)
    return ceil_div(groups, height), height


def bind(pool: BufferPool, pipeline: Pipeline, buffers: list[Buffer], params: bytes) -> webgpu.GPUBindGroup:
    """Append a uniform buffer that holds `params` to `buffers`, and bind them all."""
    uniform = pool.take(len(params) // WORD, UNIFORM)
    buffers.append(uniform)
    with device_errors(f"start {pipeline.path}.wgsl"):
        pool.set_uniform(uniform, params)
        return pool.bind_group(pipeline.group_layout, buffers)


class Dispatch(NamedTuple):
    """A command that runs a kernel on `size` workgroups, each of about `unit_terms` terms."""

    pace: Pace
    size: int
    unit_terms: int
    is_typical: bool  # whether its time is a fair measure of the kernel's pace
    pipeline: Pipeline
    bind_group: webgpu.GPUBindGroup
    grid: tuple[int, ...]
    buffers: Sequence[Buffer]  # read-only, writable, and last the uniforms
    params: bytes
    first: int = 0

    @property
    def written(self) -> Sequence[Buffer]:
        return self.buffers[self.pipeline.readonly : len(self.pipeline.buffers)]

    def part(self, pool: BufferPool, first: int, most: int) -> "Dispatch":
        """Give a dispatch of at most `most` of these workgroups, starting at `first`.

        Its grid has no spare workgroup, since that would repeat one of the next part's.
        """
        height = ceil_div(most, MAX_GRID_SIDE)
        width = most // height
        buffers, params = list(self.buffers[:-1]), with_grid(self.params, first, width)
        group = bind(pool, self.pipeline, buffers, params)
        return self._replace(
            size=width * height, bind_group=group, grid=(width, height), buffers=buffers, first=first
        )

    def encode(self, encoder: Encoder) -> None:
        encoder.dispatch(self.pipeline.handle, self.bind_group, *self.grid)


class Copy(NamedTuple):
    """A command that copies `size` words to `target`, or writes zeros there if it has no `source`."""

    pace: Pace
    size: int
    source: Span | None
    target: Span

    unit_terms: int = _COPY_TERMS
    is_typical: bool = True

    @property
    def buffers(self) -> Sequence[Buffer]:
        return (self.source.buffer, self.target.buffer) if self.source else self.written

    @property
    def written(self) -> Sequence[Buffer]:
        return (self.target.buffer,)

    def part(self, pool: BufferPool, first: int, most: int) -> "Copy":
        source = self.source and self.source._replace(offset=self.source.offset + first)
        return Copy(self.pace, most, source, self.target._replace(offset=self.target.offset + first))

    def encode(self, encoder: Encoder) -> None:
        target, size = (self.target.buffer.handle, self.target.offset * WORD), self.size * WORD
        if self.source:
            encoder.copy(self.source.buffer.handle, self.source.offset * WORD, *target, size)
        else:
            encoder.clear(*target, size)


class Resolve(NamedTuple):
    """A command that writes `size` timestamps from a query set into a buffer."""

    queries: webgpu.GPUQuerySet
    size: int
    target: Buffer

    @property
    def written(self) -> Sequence[Buffer]:
        return (self.target,)

    @property
    def buffers(self) -> Sequence[Buffer]:
        return self.written

    def encode(self, encoder: Encoder) -> None:
        encoder.resolve(self.queries, self.size, self.target.handle)


Work = Dispatch | Copy
Command = Work | Resolve
