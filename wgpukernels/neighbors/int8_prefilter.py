"""Screening by rows rounded to bytes: the host side of `wgsl/round.wgsl` and `wgsl/sieve.wgsl`."""

from dataclasses import dataclass, replace

from ..inputs.rows import Chunk, Rows, RowSource
from ..metrics.table import METRICS, Metric
from ..runtime.launcher import Batch
from ..runtime.limits import Limits
from ..runtime.shaders import Kernel, kernel
from ..selection.lists import MOST_HELD
from ..tiles.packing import Packed, pack_with
from .prefilter import Screen, slack

_NOTE_WORDS = 4
# Less work than this does not repay rounding the rows twice, for a trial and for the search.
_FEWEST_TERMS = 1 << 36
_FEWEST_QUERIES = 256
_SHORTEST_ROW = 24
# Rescoring a ranked group takes about half as long as sieving this many rows.
_ROWS_PER_RANKED = 1500

_PRODUCTS = Metric(
    "bytes",
    "sum + dot4I8Packed(a, b)",
    "f32(sum) * column_note.step * -row_note.step",
    "none",
    word="u32",
    total="i32",
)
_EXPANSION = replace(
    _PRODUCTS, finish="fma(f32(sum) * column_note.step, -2.0 * row_note.step, column_note.square)"
)


@dataclass(frozen=True)
class Sieve(Screen):
    bounded: bool = True
    unit: bool = False
    ranked: int = 0

    def ranked_for(self, k: int) -> int:
        return max(self.ranked, super().ranked_for(k))

    def pack(self, batch: Batch, chunk: Chunk, side: int) -> Packed:
        return pack_with(
            batch,
            kernel("round", unit=self.unit, half=chunk.half, from_bits=False, weighted=False),
            chunk,
            panel=self.metric.tile.width if side else self.metric.tile.height,
            depth=self.metric.depth_for(chunk.dim),
            note_words=_NOTE_WORDS,
            params={"slack": slack(chunk.dim)},
        )

    def _kernel(self, dim: int, *, counting: bool) -> Kernel:
        return kernel("sieve", metric=self.metric, tile=self.metric.tile, blocks=1, conclude=self.conclude)


def sieve_of(metric: Metric) -> Sieve | None:
    if metric.prepare == "unit":  # between unit rows, the cosine distance is half the squared one
        return Sieve(_EXPANSION, "0.5 * apart * apart - params.slack", unit=True)
    return {
        METRICS["euclidean"]: Sieve(_EXPANSION, "apart"),
        METRICS["sqeuclidean"]: Sieve(_EXPANSION, "apart * apart"),
        METRICS["dot"]: Sieve(_PRODUCTS, "least - product_error(query, worst)"),
    }.get(metric)


def sieve_for(limits: Limits, metric: Metric, queries: Chunk, vectors: RowSource, k: int) -> Sieve | None:
    """Give a sieve if the search is large enough to gain by one."""
    dim = vectors.dim
    large = queries.rows >= _FEWEST_QUERIES and queries.rows * vectors.count * dim >= _FEWEST_TERMS
    if not (limits.multiplies_bytes and large and dim >= _SHORTEST_ROW) or queries.columns:
        return None
    if not (sieve := sieve_of(metric)):
        return None
    parts = vectors.parts(limits, sieve.most_rows(limits, dim))
    if len(parts) > 1 and isinstance(vectors, Rows) and not vectors.resident:
        return None  # every pass would upload them again
    # The longer the rows, the more alike their distances, and the more of them fall within the bound.
    affordable = min(max(map(len, parts)) // _ROWS_PER_RANKED, MOST_HELD)
    ranked = min(k * (2 + dim // 128) + 16, affordable)
    return replace(sieve, ranked=ranked) if affordable >= sieve.ranked_for(k + k // 2) else None
