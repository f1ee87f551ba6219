"""Cheap passes that narrow a search to a few groups of rows. A group is the rows that one thread holds."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics import formulas
from ..metrics.formula import ONE_FLOAT, TWO_FLOATS, Form, Formula
from ..metrics.spec import Family, MetricSpec
from ..metrics.wide import rounding_error
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch, Buffers
from ..runtime.limits import Limits, ceil_div, round_up
from ..runtime.shaders import Params, kernel
from ..runtime.tuning import TILE_STEP, Tuning
from ..tiles.packing import LEFT, Packed
from ..tiles.tile_loop import BAND_TILES, TileLoop, panel_buffers

# Ranked groups that may be suspect, or misplaced by rounding, before a query is unproven.
SPARE_GROUPS = 3
# Up to this width, two floats a value are off by under 2^-44 of a pair's largest coordinate in all.
_TWO_FLOAT_DIM = 8


class Prefilter(NamedTuple):
    """The formula is finished for each pair, and the WGSL `conclude` is applied to each group's `least`."""

    tiling: TileLoop
    conclude: str
    bounded: bool  # it gives a lower bound, not the distance
    constants: Params
    path: str = "neighbors/prefilter"

    @property
    def group_rows(self) -> int:
        return len(self.tiling.tile.thread_columns)

    def groups_in(self, rows: int) -> int:
        return round_up(rows, self.tiling.tile.width) // self.group_rows

    def ranked_for(self, k: int) -> int:
        """Give the fewest groups to rank. Those of one tile interleave, so a tie can need all of them."""
        return k + k // 16 + self.tiling.tile.across + SPARE_GROUPS + 2

    def most_packed(self, limits: Limits, dim: int) -> int:
        panel = max(self.tiling.tile.height, self.tiling.tile.width)
        return max(limits.chunk_words // self.tiling.depth(dim) // panel, 1) * panel

    def most_rows(self, limits: Limits, dim: int) -> int:
        by_time = self.tiling.block_pairs(limits, dim) // (BAND_TILES * self.tiling.tile.height)
        return max(min(self.most_packed(limits, dim), by_time), 1)

    def pack(self, batch: Batch, chunk: Chunk, side: int) -> Packed:
        return self.tiling.pack(batch, chunk, side, params={**self.constants, "slack": slack(chunk.dim)})

    def find_minima(self, batch: Batch, queries: Chunk, packed: Packed, rows: int, minima: Buffer) -> None:
        """Write each query's value for each group of the first `rows` packed rows."""
        self._launch(batch, self.path, queries, packed, rows, {"minima": minima}, {})

    def count_hits(
        self, batch: Batch, queries: Chunk, packed: Packed, rows: int, counts: Buffer, params: Params
    ) -> None:
        self._launch(batch, "neighbors/prefilter_count", queries, packed, rows, {"counts": counts}, params)

    def _launch(
        self,
        batch: Batch,
        path: str,
        queries: Chunk,
        right: Packed,
        rows: int,
        output: Buffers,
        params: Params,
    ) -> None:
        tile, dim = self.tiling.tile, queries.dim
        tile_rows, tile_columns = ceil_div(queries.rows, tile.height), ceil_div(rows, tile.width)
        batch.launch(
            kernel(path, tiling=self.tiling, conclude=self.conclude),
            {**panel_buffers(self.pack(batch, queries, LEFT), right), **output},
            groups=tile_rows * tile_columns,
            group_terms=self.tiling.group_terms(self.tiling.depth(dim)),
            params={
                **params,
                **self.constants,
                **self.tiling.params(self.tiling.depth(dim)),
                "rows": queries.rows,
                "columns": rows,
                "tile_rows": tile_rows,
                "tile_columns": tile_columns,
                "dim": dim,
                "slack": slack(dim),
            },
        )


def slack(dim: int) -> float:
    """Bound the error of a.b as a share of |a||b|, and of |a|² + |b|² - 2a.b as a share of |a|² + |b|².

    A sum of d products is off by at most d * 2^-24 of the sum of their magnitudes. The norms and the
    rescoring sum in eight or more parts, which adds under half as much. The rest covers single roundings,
    with those of wide rows to float32.
    """
    return (1.5 * dim + 96) * 2.0**-24


_NORMED_PRODUCT = formulas.inner_product()._replace(form=Form("normed.wgsl"))
_LOW_NORM = "(1.0 - params.slack) * squared_norm_of({}_stats)"
_HIGH_NORM = "sqrt(squared_norm_of({}_stats) + UNDERFLOW)"
_EXPANSION = _NORMED_PRODUCT._replace(finish=f"fma(-2.0, sum, {_LOW_NORM.format('column')})")
_EXPANDED_SQUARE = f"max(least + {_LOW_NORM.format('row')} - UNDERFLOW, 0.0)"
_BOUNDED_PRODUCT = _NORMED_PRODUCT._replace(
    finish=f"fma(-params.slack * {_HIGH_NORM.format('row')}, {_HIGH_NORM.format('column')}, -sum)"
)
_SQUARES = formulas.euclidean(squared=True)


def float32_prefilters(
    tuning: Tuning, metric: MetricSpec, dim: int, *, counting: bool = False
) -> Sequence[Prefilter]:
    """Give the prefilters to try in turn. The last one is tight enough to count with.

    For `counting`, none overstates a distance by more than the relative error bound.
    """
    prefilters = _for_family(tuning, metric.family, metric.search_formula, dim)
    if metric.is_wide:
        prefilters = [*prefilters[:-1], *_in_parts(tuning, metric, prefilters[-1], dim, counting=counting)]
    return [each._replace(constants=metric.params) for each in prefilters] if metric.constants else prefilters


def _in_parts(
    tuning: Tuning, metric: MetricSpec, direct: Prefilter, dim: int, *, counting: bool
) -> Iterator[Prefilter]:
    """Give a prefilter by differences for wide rows, with more parts to a value each time."""

    def by(form: Form, *, bounded: bool) -> Prefilter:
        conclude = direct.conclude
        if bounded and metric.norm:
            lowered = f"max({{}} - {rounding_error(form)}, 0.0)"
            conclude = (f"squared({lowered.format('sqrt({})')})" if metric.norm.squared else lowered).format(
                conclude
            )
        formula = direct.tiling.formula.throughout(form=form)
        return Prefilter(TileLoop.of(tuning, formula, dim), conclude, bounded, {})

    if metric.norm:
        if TWO_FLOATS.words(dim) > TILE_STEP:  # or the second float is free
            yield by(ONE_FLOAT, bounded=True)
        yield by(TWO_FLOATS, bounded=counting or dim > _TWO_FLOAT_DIM)
    if not metric.norm or dim > _TWO_FLOAT_DIM:
        yield by(metric.formula.form, bounded=False)


@lru_cache(16)
def _for_family(tuning: Tuning, family: Family, own: Formula, dim: int) -> Sequence[Prefilter]:
    def by(formula: Formula, conclude: str = "least", *, bounded: bool) -> Prefilter:
        return Prefilter(TileLoop.of(tuning, formula, dim), conclude, bounded, {})

    match family:
        case Family.INNER_PRODUCT:
            return [by(_BOUNDED_PRODUCT, bounded=True)]
        case Family.COSINE | Family.ANGULAR:
            # Only a bound, because rounding ties near rows here and rescoring may order them differently.
            return [by(own, "least - params.slack", bounded=True)]
        case Family.EUCLIDEAN | Family.SQUARED_EUCLIDEAN:
            finish = "root({})" if family is Family.EUCLIDEAN else "{}"
            direct = by(_SQUARES, finish.format("least"), bounded=False)
            expanded = by(_EXPANSION, finish.format(_EXPANDED_SQUARE), bounded=True)
            return [expanded, direct] if dim >= tuning.prefilter_expansion_dim else [direct]
        case Family.GENERAL:
            if own.form.has_trailer and tuning.int8_prefilter:
                own = formulas.in_bytes(own)
            return [by(own._replace(conclude="{}"), own.conclude.format("least"), bounded=False)]
