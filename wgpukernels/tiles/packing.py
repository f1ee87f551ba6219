"""Preparing a chunk of rows on the device: the host side of `wgsl/tiles/pack.wgsl`."""

from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics.formula import Form
from ..runtime.limits import ceil_div, round_up
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers

# The two operands of a formula.
LEFT, RIGHT = 0, 1

_ROWS_PER_GROUP = 32


class Packed(NamedTuple):
    values: Buffer
    stats: Buffer
    weights: Buffer | None


def pack(
    batch: Batch,
    chunk: Chunk,
    form: Form,
    *,
    panel: int,
    depth: int,
    side: int = LEFT,
    buffers: Buffers | None = None,
    params: Params | None = None,
) -> Packed:
    """Write panels of `panel` rows, `depth` words deep. `buffers` and `params` are any that the form adds."""
    rows = round_up(chunk.rows, panel)
    values, stats = batch.scratch(rows * depth).buffer, batch.scratch(rows * form.stats_words).buffer
    weights = {"weights": chunk.weights} if chunk.weights and form.takes_factors else {}
    batch.launch(
        kernel("tiles/pack", form=form, format=chunk.format, weighted=bool(weights)),
        {**chunk.buffers, **weights, **(buffers or {}), "packed": values, "stats": stats},
        groups=ceil_div(rows, _ROWS_PER_GROUP),
        group_terms=_ROWS_PER_GROUP * (chunk.dim + depth) * VALUE_TERMS // 2,
        params={
            **chunk.params,
            **(params or {}),
            "padded_rows": rows,
            "depth": depth,
            "panel": panel,
            "side": side,
        },
    )
    return Packed(values, stats, chunk.weights)


def prepare(
    batch: Batch,
    chunk: Chunk,
    form: Form,
    *,
    padded: bool = True,
    side: int = LEFT,
    params: Params | None = None,
) -> Chunk:
    """Give the rows in a form, still row-major, and padded to whole quads of values."""
    depth = round_up(form.words(chunk.dim), 4 * form.value_words) if padded else chunk.dim
    values, stats, weights = pack(batch, chunk, form, panel=1, depth=depth, side=side, params=params)
    return Chunk(values, 0, depth, chunk.rows, chunk.dim, zero_padded=padded, stats=stats, weights=weights)
