"""Cheap passes that narrow a search to a few groups of rows. `Grouping` says which rows those are."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics import formulas
from ..metrics.formula import ONE_FLOAT, TWO_FLOATS, Form, Formula, slack
from ..metrics.spec import Family, MetricSpec
from ..metrics.wide import rounding_error
from ..runtime.limits import Limits, ceil_div
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..runtime.tuning.table import TILE_STEP, Tuning
from ..tiles.grouping import Grouping
from ..tiles.packing import LEFT, Packed, pack
from ..tiles.tile_loop import BAND_TILES, TileLoop, panel_buffers
from .across import Tags

# Ranked groups that may be suspect, or misplaced by rounding, before a query is unproven.
SPARE_GROUPS = 3
# Up to this width, two floats a value are off by under 2^-44 of a pair's largest coordinate in all.
_TWO_FLOAT_DIM = 8


class Mask(NamedTuple):
    """A bit for each row that counts, and the number of a chunk's first row."""

    bits: Buffer
    first_row: int


class Prefilter(NamedTuple):
    """A pass that gives each query's least distance from each group of rows, or a lower bound on it.

    The formula is finished for each pair, and the WGSL `conclude` is applied to each group's `least`.
    """

    tiling: TileLoop
    conclude: str
    bounded: bool  # it gives a lower bound, not the distance
    constants: Params
    path: str = "neighbors/prefilter"
    few_queries_path: str = ""  # a kernel for fewer queries than suit the tile loop

    @property
    def grouping(self) -> Grouping:
        return self.tiling.grouping

    @property
    def group_rows(self) -> int:
        return self.grouping.size

    def groups_in(self, rows: int) -> int:
        return self.grouping.groups_in(rows)

    def ranked_for(self, k: int) -> int:
        """Give the fewest groups to rank. A tie can need all of the groups that interleave."""
        return k + k // 16 + self.grouping.spacing + SPARE_GROUPS + 2

    def most_packed(self, limits: Limits, dim: int) -> int:
        panel = max(self.tiling.tile.height, self.tiling.tile.width)
        return max(limits.chunk_words // self.tiling.depth(dim) // panel, 1) * panel

    def most_rows(self, limits: Limits, dim: int) -> int:
        by_time = self.tiling.block_pairs(limits, dim) // (BAND_TILES * self.tiling.tile.height)
        return max(min(self.most_packed(limits, dim), by_time), 1)

    def pack(self, batch: Batch, chunk: Chunk, side: int) -> Packed:
        return self.tiling.pack(batch, chunk, side, params={**self.constants, "slack": slack(chunk.dim)})

    def find_minima(
        self,
        batch: Batch,
        queries: Chunk,
        packed: Packed,
        rows: int,
        minima: Buffer,
        eligible: Mask | Tags | None = None,
        skipped_tiles: int = 0,
    ) -> None:
        """Write each query's value for each group of the first `rows` packed rows, past any skipped tiles.

        Only int8 takes a `Mask` of the `eligible` rows.
        """
        buffers, params = {"minima": minima}, {"first_tile_column": skipped_tiles}
        if isinstance(eligible, Mask):
            buffers["eligible"], params["first_index"] = eligible
        elif eligible:
            buffers |= eligible._asdict()
        # Where int8 products are slow, the gain is only in reading fewer bytes, so any search streams.
        is_fast = self.tiling.multiplies_bytes_fast(batch.tuning)
        streams = self.few_queries_path and (queries.rows <= batch.tuning.few_queries or not is_fast)
        if streams and not isinstance(eligible, Tags):
            self._stream(batch, queries, packed, rows, buffers, params)
        else:
            self._launch(batch, self.path, queries, packed, rows, buffers, params)

    def count_hits(
        self, batch: Batch, queries: Chunk, packed: Packed, rows: int, counts: Buffer, params: Params
    ) -> None:
        params = {**params, "first_tile_column": 0}
        self._launch(batch, "neighbors/prefilter_count", queries, packed, rows, {"counts": counts}, params)

    def _launch(
        self,
        batch: Batch,
        path: str,
        queries: Chunk,
        right: Packed,
        rows: int,
        buffers: Buffers,
        params: Params,
    ) -> None:
        tile_rows = ceil_div(queries.rows, self.tiling.tile.height)
        params = self._params(params, queries, rows, tile_rows)
        inputs = {"masked": "eligible" in buffers, "is_across": "row_tags" in buffers}
        batch.launch(
            kernel(path, tiling=self.tiling, conclude=self.conclude, **inputs),
            {**panel_buffers(self.pack(batch, queries, LEFT), right), **buffers},
            groups=self.tiling.workgroups(tile_rows, int(params["tile_columns"])),
            group_terms=self.tiling.group_terms(self.tiling.depth(queries.dim)),
            params=params,
        )

    def _stream(
        self, batch: Batch, queries: Chunk, right: Packed, rows: int, buffers: Buffers, params: Params
    ) -> None:
        tiling, threads, depth = self.tiling, batch.tuning.stream_threads, self.tiling.depth(queries.dim)
        together = 1 if queries.rows == 1 else batch.tuning.stream_queries
        left = pack(
            batch, queries, tiling.formula.form, panel=1, depth=depth, params={"slack": slack(queries.dim)}
        )
        shape = {"threads": threads, "queries": together, "masked": "eligible" in buffers}
        tile_rows = ceil_div(queries.rows, together)
        batch.launch(
            kernel(self.few_queries_path, tiling=tiling, conclude=self.conclude, **shape),
            {**panel_buffers(left, right), **buffers},
            groups=tile_rows * ceil_div(self.groups_in(rows), threads),
            group_terms=threads * self.group_rows * depth * VALUE_TERMS,
            params=self._params(params, queries, rows, tile_rows),
        )

    def _params(self, params: Params, queries: Chunk, rows: int, tile_rows: int) -> Params:
        return {
            **params,
            **self.constants,
            **self.tiling.params(self.tiling.depth(queries.dim)),
            "rows": queries.rows,
            "columns": rows,
            "tile_rows": tile_rows,
            "tile_columns": ceil_div(rows, self.tiling.tile.width) - int(params["first_tile_column"]),
            "dim": queries.dim,
            "slack": slack(queries.dim),
        }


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
    limits: Limits, tuning: Tuning, metric: MetricSpec, dim: int, *, counting: bool = False
) -> Sequence[Prefilter]:
    """Give the prefilters to try in turn. The last one is tight enough to count with.

    For `counting`, none overstates a distance by more than the relative error bound.
    """
    own = metric.search_formula
    own = formulas.in_bytes(own) if metric.estimates and tuning.int8_prefilter else own
    prefilters = _for_family(tuning, metric.family, own, dim)
    if metric.estimates:
        prefilters = [
            each._replace(tiling=each.tiling.on_matrix_units(limits, tuning, dim)) for each in prefilters
        ]
    if metric.is_wide:
        prefilters = [*prefilters[:-1], *_in_parts(tuning, metric, prefilters[-1], dim, counting=counting)]
    return [each._replace(constants=metric.params) for each in prefilters] if metric.constants else prefilters


def unbounded_prefilter(tuning: Tuning, metric: MetricSpec, dim: int) -> Prefilter:
    """Give a prefilter by the metric's own formula, or for an angle by the differences of unit rows.

    No bound can tell a query's nearest rows from many copies of them. This ranks them by their numbers.
    """
    own = metric.search_formula
    formula = own.rescue if metric.family.is_angular and own.rescue else own
    return _for_family(tuning, Family.GENERAL, formula, dim)[0]._replace(constants=metric.params)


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
            return [by(own._replace(conclude="{}"), own.conclude.format("least"), bounded=False)]
