"""Preparing a chunk of rows on the device: the host side of `wgsl/pack.wgsl`."""

from typing import NamedTuple

from ..inputs.rows import Chunk
from ..metrics.table import Form, packed_words
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import Kernel, Params, kernel

# Keeps two sweeps of the tile loop, eight features a step, inside lavapipe's loop budget.
MAX_DIM = 131_072
_ROWS_PER_GROUP = 32


class Packed(NamedTuple):
    values: Buffer
    notes: Buffer
    columns: Buffer  # any buffer, if the rows have no weights


def pack(batch: Batch, chunk: Chunk, form: Form, *, panel: int, depth: int, side: int = 0) -> Packed:
    """`side` tells the two operands of a metric apart."""
    packer = kernel("pack", form=form, half=chunk.half, from_bits=chunk.bits, weighted=bool(chunk.columns))
    return pack_with(batch, packer, chunk, panel=panel, depth=depth, params={"side": side})


def pack_with(
    batch: Batch, packer: Kernel, chunk: Chunk, *, panel: int, depth: int, params: Params, note_words: int = 1
) -> Packed:
    """Run a kernel that is built on `wgsl/lib/row_team.wgsl`."""
    padded_rows = round_up(chunk.rows, panel)
    values, notes = batch.scratch(padded_rows * depth).buffer, batch.scratch(padded_rows * note_words).buffer
    batch.launch(
        packer,
        reads=[*chunk.buffers, chunk.columns or chunk.buffer],
        writes=[values, notes],
        groups=ceil_div(padded_rows, _ROWS_PER_GROUP),
        params={**chunk.params, "padded_rows": padded_rows, "depth": depth, "panel": panel, **params},
    )
    return Packed(values, notes, chunk.columns or notes)


def prepare(batch: Batch, chunk: Chunk, form: Form, *, padded: bool = True, side: int = 0) -> Chunk:
    """Give the rows in a form, still row-major, and padded to whole vec4s."""
    depth = round_up(packed_words(form, chunk.dim), 4) if padded else chunk.dim
    values, notes, _ = pack(batch, chunk, form, panel=1, depth=depth, side=side)
    return Chunk(values, 0, depth, chunk.rows, chunk.dim, notes=notes, columns=chunk.columns)
