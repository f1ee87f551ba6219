"""Preparing a chunk of rows on the device: the host side of `wgsl/pack.wgsl`."""

from typing import NamedTuple

from ..arguments import Rows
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


def pack(
    batch: Batch, source: Rows, rows: range, form: Form, *, panel: int, depth: int, side: int = 0
) -> Packed:
    """`side` tells the two operands of a metric apart."""
    staged = source.stage(batch, rows)
    padded_rows = round_up(len(rows), panel)
    packed = Packed(batch.scratch(padded_rows * depth).buffer, batch.scratch(padded_rows).buffer)
    batch.launch(
        kernel("pack", form=form),
        reads=[staged.buffer],
        writes=packed,
        groups=ceil_div(padded_rows, _ROWS_PER_GROUP),
        params={
            "source_offset": staged.offset,
            "rows": len(rows),
            "padded_rows": padded_rows,
            "dim": source.dim,
            "depth": depth,
            "panel": panel,
            "side": side,
        },
    )
    return packed
