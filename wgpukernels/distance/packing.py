"""Preparing a chunk of rows on the device: the host side of `wgsl/pack.wgsl`."""

from typing import NamedTuple

from ..rows import Chunk
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import kernel
from .metrics import Form

# Keeps two sweeps of the tile loop, eight features a step, inside lavapipe's loop budget.
MAX_DIM = 131_072
_ROWS_PER_GROUP = 32


class Packed(NamedTuple):
    values: Buffer
    notes: Buffer


def pack(batch: Batch, chunk: Chunk, form: Form, *, panel: int, depth: int, side: int = 0) -> Packed:
    """`side` tells the two operands of a metric apart."""
    padded_rows = round_up(chunk.rows, panel)
    packed = Packed(batch.scratch(padded_rows * depth).buffer, batch.scratch(padded_rows).buffer)
    batch.launch(
        kernel("pack", form=form, half=chunk.half),
        reads=chunk.buffers,
        writes=packed,
        groups=ceil_div(padded_rows, _ROWS_PER_GROUP),
        params={**chunk.params, "padded_rows": padded_rows, "depth": depth, "panel": panel, "side": side},
    )
    return packed


def prepare(batch: Batch, chunk: Chunk, form: Form, *, padded: bool = True, side: int = 0) -> Chunk:
    """Give the rows in a form, still row-major, and padded to whole vec4s."""
    depth = round_up(max(chunk.dim, 1), 4) if padded else chunk.dim
    values, notes = pack(batch, chunk, form, panel=1, depth=depth, side=side)
    return Chunk(values, 0, depth, chunk.rows, chunk.dim, notes=notes)
