"""Scoring sparse rows against sparse rows: the host side of `wgsl/sparse/`.

Bands of queries are made dense over the columns that they use, and each row looks its columns up there.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..metrics.spec import MetricSpec
from ..runtime.host import Array
from ..runtime.limits import Limits, ceil_div, power_of_two, round_up, split
from ..runtime.memory.buffers import Buffer
from ..runtime.progress import progress_bar
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..tiles.destination import Destination
from ..tiles.layout import MAX_CONDENSED_BLOCK_ROWS, Block, Layout, Placement, stored_pairs, stored_rows
from .rows import SparseChunk, SparseRows

# Shared with wgsl/sparse/shared_columns.wgsl.
BAND_QUERIES = 128
_GROUP_ROWS = 8
# Longer rows get a workgroup each, to stay within `LOOP_BUDGET`.
_LONGEST_GROUPED = 8192
_NOT_FINITE = 4  # a flag of wgsl/lib/row_stats.wgsl
_SPREAD_THREADS = 64
_TERMS_PER_ENTRY = 4  # for each query of a band


class Bands(NamedTuple):
    """Queries that one launch takes, in bands of `width` with a table of 2**`table_bits` slots each."""

    queries: range
    width: int
    table_bits: int

    @property
    def slots(self) -> int:
        return ceil_div(len(self.queries), self.width) << self.table_bits

    @property
    def params(self) -> Params:
        return {"first_query": self.queries.start, "band_queries": self.width, "table_bits": self.table_bits}


def plan_bands(
    limits: Limits, starts: Array, dim: int, queries: range, width: int = BAND_QUERIES
) -> Iterator[Bands]:
    """Cut the queries until their dense copy fits a chunk. Only long rows make a band narrower."""
    width = min(width, round_up(len(queries), 4))
    edges = starts[[*queries[::width], queries.stop]]
    columns = min(int(np.diff(edges).max()), dim)
    bands = Bands(queries, width, power_of_two(max(2 * columns, 2)).bit_length() - 1)
    if bands.slots * width <= limits.chunk_words or len(queries) == 1:
        yield bands
        return
    if len(queries) <= width:
        width = max(width // 8 * 4, 4)
    unit = width if len(queries) > width else 1
    for half in split(queries, round_up(ceil_div(len(queries), 2), unit), unit):
        yield from plan_bands(limits, starts, dim, half, width)


class SparsePairs:
    """In a `search`, every pair that holds NaN or inf gets NaN, and no other does."""

    def __init__(
        self, batch: Batch, metric: MetricSpec, left: SparseRows, right: SparseRows, *, search: bool
    ) -> None:
        assert metric.sparse
        self.batch, self.left, self.right, formula = batch, left, right, metric.sparse
        self._formula = (
            formula._replace(finish=formula.search_finish) if search and formula.search_finish else formula
        )
        self._constants = {**metric.params, "refused_flags": _NOT_FINITE * search}

    @property
    def is_brief(self) -> bool:
        terms = self.left.count * (len(self.right.matrix.values) + self.right.count) * _TERMS_PER_ENTRY
        return terms <= self.batch.device.limits.block_terms // 16

    def bands(self, chunk: SparseChunk, queries: range, rows: int, most_pairs: int) -> Iterator[Bands]:
        """`queries` are counted from the chunk's start."""
        most = min(max(most_pairs // rows, 1), MAX_CONDENSED_BLOCK_ROWS)
        for some in split(queries, most, BAND_QUERIES if most >= BAND_QUERIES else 1):
            yield from plan_bands(self.batch.device.limits, chunk.starts, self.left.matrix.dim, some)

    def write(
        self, queries: SparseChunk, bands: Bands, rows: SparseChunk, output: Buffer, placement: Placement
    ) -> None:
        batch, formula, count = self.batch, self._formula, len(bands.queries)
        params = {
            **placement.params,
            **bands.params,
            **self._constants,
            "query_columns": len(queries.starts),
            "row_columns": len(rows.starts),
        }
        tables, dense = self._spread(queries, bands, params)
        group_rows = _GROUP_ROWS if rows.longest <= _LONGEST_GROUPED else 1
        band_groups, row_entries = ceil_div(rows.rows, group_rows), int(rows.starts[-1]) // rows.rows + 8
        batch.launch(
            kernel("sparse/shared_columns", formula=formula),
            {
                "tables": tables,
                "dense": dense,
                "query_stats": queries.stats,
                "structure": rows.structure,
                "prepared": rows.prepared,
                "stats": rows.stats,
                "output": output,
            },
            groups=ceil_div(count, bands.width) * band_groups,
            group_terms=group_rows * row_entries * BAND_QUERIES * _TERMS_PER_ENTRY,
            params={**params, "band_groups": band_groups, "group_rows": group_rows},
        )
        if formula.merge:
            threads = batch.tuning.elementwise_threads
            query_groups = ceil_div(rows.rows, threads)
            batch.launch(
                kernel(
                    "sparse/merge_pairs", merge=formula.merge, wide=self.left.merges_wide, threads=threads
                ),
                {
                    "query_structure": queries.structure,
                    "query_raw": queries.exact,
                    "structure": rows.structure,
                    "row_raw": rows.exact,
                    "output": output,
                },
                groups=count * query_groups,
                group_terms=threads * row_entries * VALUE_TERMS,
                params={**params, "query_groups": query_groups},
            )

    def _spread(self, queries: SparseChunk, bands: Bands, params: Params) -> tuple[Buffer, Buffer]:
        batch = self.batch
        tables, dense = batch.scratch(bands.slots), batch.scratch(bands.slots * bands.width)
        batch.clear(tables)
        batch.clear(dense)
        for claims, more in ((True, {}), (False, {"prepared": queries.prepared, "dense": dense.buffer})):
            batch.launch(
                kernel("sparse/spread", claims=claims, threads=_SPREAD_THREADS),
                {"structure": queries.structure, "tables": tables.buffer, **more},
                groups=len(bands.queries),
                group_terms=(1 << bands.table_bits) // bands.width * VALUE_TERMS,
                params=params,
            )
        return tables.buffer, dense.buffer

    def run(self, layout: Layout, destination: Destination, progress: bool | None) -> None:
        """Write every pair's distance."""
        batch, most = self.batch, min(destination.block_items, 1 << 30)
        with progress_bar(progress, "pairs", math.prod(layout.shape), brief=self.is_brief) as advance:
            for columns in self.right.parts(batch, max(most // min(self.left.count, BAND_QUERIES), 1)):
                rows = self.right.stage(batch, columns)
                for part in self.left.parts(batch, self.left.count):
                    for run in stored_rows(layout, part, columns):
                        queries, local = (
                            self.left.stage(batch, part),
                            range(run.start - part.start, run.stop - part.start),
                        )
                        for bands in self.bands(queries, local, len(columns), most):
                            block = Block(part[bands.queries.start : bands.queries.stop], columns)
                            destination.write(block, partial(self.write, queries, bands, rows))
                            advance(stored_pairs(layout, block))
            destination.finish()
