"""Distances from a few queries to many rows: the host side of `wgsl/tiles/lib/stream.wgsl`."""

import math
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..inputs.rows import Partition, RowSource
from ..metrics.formula import Formula
from ..runtime.limits import Limits, ceil_div, round_up, split
from ..runtime.memory.buffers import Buffer
from ..runtime.progress import progress_bar
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import Batch, Buffers
from ..runtime.tuning.table import Tuning
from .destination import Destination
from .layout import Block, Layout, Placement, stored_pairs, stored_rows
from .packing import RIGHT, prepare
from .tile_loop import TERMS_PER_RESULT

# A term takes about this many times as long as in the tile loop.
_SLOWDOWN = 4


class StreamShape(NamedTuple):
    threads: int
    team: int  # lanes that share a row
    queries: int
    aligned: bool
    unrolled: bool

    @property
    def slots(self) -> int:
        """The rows that a workgroup takes."""
        return 4 * self.threads // self.team


def _team(words: int) -> int:
    """The team sets the order of summing and so the error, which is why it is not tuned."""
    return 1 if words <= 16 else 4 if words <= 64 else 8 if words <= 256 else 16


def longest_sum(dim: int) -> int:
    """Give the most additions that a term of a row goes through: those of its lane, and then its team's."""
    team = _team(dim)
    return min(round_up(ceil_div(dim, team), 4) + team - 2, dim - 1)


class Stream:
    """The streaming loop for one formula and width. Only the methods that take a batch need a device."""

    def __init__(self, limits: Limits, tuning: Tuning, formula: Formula, constants: Params, dim: int) -> None:
        self._tuning = tuning
        self._formula = formula
        self._constants = constants
        self._dim = dim
        words, value_words = formula.form.words(dim), formula.form.value_words
        self._features = words // value_words  # or words of bits
        self.most_prepared = limits.chunk_words // round_up(
            words, 4 * value_words
        )  # rows in one working copy
        self._pair_terms = _SLOWDOWN * (words * formula.cost + TERMS_PER_RESULT)
        self.block_pairs = max(limits.block_terms // self._pair_terms, 1)

    def parts(self, rows: Partition, queries: int, most_pairs: int) -> list[range]:
        """Cut the rows so that each part leaves room for a workgroup's queries."""
        most = min(self.block_pairs, most_pairs) // min(queries, self._tuning.stream_queries)
        return rows.parts(self.most_rows(most))

    def most_rows(self, wanted: int) -> int:
        return wanted if self._formula.in_place_part else min(wanted, self.most_prepared)

    def bands(self, queries: int, rows: int, most_pairs: int) -> list[range]:
        most, unit = min(self.block_pairs, most_pairs) // rows, self._tuning.stream_queries
        return split(range(queries), most, unit if most >= unit else 1)

    def prepare_queries(self, batch: Batch, queries: Chunk) -> Chunk:
        return prepare(batch, queries, self._formula.form, params=self._constants)

    def prepare_rows(self, batch: Batch, rows: Chunk) -> Chunk:
        if self._formula.in_place_part:
            return rows
        return prepare(batch, rows, self._formula.form, side=RIGHT, params=self._constants)

    def write(
        self,
        batch: Batch,
        queries: Chunk,
        rows: Chunk,
        output: Buffer,
        placement: Placement,
        *,
        flag_not_finite: bool,
    ) -> None:
        buffers, params = {"output": output}, placement.params
        self.launch(
            batch, "tiles/stream_pairs", queries, rows, buffers, params, flag_not_finite=flag_not_finite
        )

    def launch(
        self,
        batch: Batch,
        path: str,
        queries: Chunk,
        rows: Chunk,
        buffers: Buffers,
        params: Params,
        *,
        candidates: int | None = None,
        **inputs: Hashable,
    ) -> None:
        """Run a kernel on prepared operands: on all the rows, or on this many `candidates` for each query."""
        formula, tuning = self._formula, self._tuning
        # A wide query takes a slow compiler about twice as long.
        query_size = len(formula.sums) * (2 if formula.form.join and not tuning.unrolled else 1)
        together = 1 if candidates or queries.rows == 1 else max(tuning.stream_queries // query_size, 1)
        shape = StreamShape(
            tuning.stream_threads, _team(self._features), together, rows.is_aligned, tuning.unrolled
        )
        params = {"first_row": 0, "end_row": queries.rows, **params}
        query_tiles = ceil_div(int(params["end_row"] - params["first_row"]), together)
        optional = {"query_stats": queries.stats, "source_stats": rows.stats, "weights": queries.weights}
        batch.launch(
            kernel(path, formula=formula, format=rows.format, shape=shape, **inputs),
            {
                **rows.buffers,
                **buffers,
                **{name: buffer for name, buffer in optional.items() if buffer},
                "queries": queries.buffer,
            },
            groups=query_tiles * ceil_div(candidates or rows.rows, shape.slots),
            group_terms=shape.slots * together * self._pair_terms,
            params={
                **rows.params,
                **params,
                **self._constants,
                "query_tiles": query_tiles,
                "first_prepared": queries.offset // queries.stride,
                "query_quads": queries.stride // 4,
                "quads": ceil_div(self._features, 4) if self._dim else 0,
            },
        )

    def score(
        self,
        batch: Batch,
        queries: RowSource,
        rows: RowSource,
        layout: Layout,
        destination: Destination,
        progress: bool | None,
    ) -> None:
        """Write every pair's score."""
        limits, pairs = batch.device.limits, math.prod(layout.shape)
        with progress_bar(progress, "pairs", pairs, brief=pairs <= self.block_pairs) as advance:
            for chosen in queries.partition(limits).parts(self.most_prepared):
                prepared = self.prepare_queries(batch, queries.stage(batch, chosen))
                for part in self.parts(rows.partition(limits), len(chosen), destination.block_items):
                    chunk = self.prepare_rows(batch, rows.stage(batch, part))
                    for run in stored_rows(layout, chosen, part):
                        for band in self.bands(len(run), len(part), destination.block_items):
                            block = Block(run[band.start : band.stop], part)
                            some = prepared.part(
                                range(block.rows.start - chosen.start, block.rows.stop - chosen.start)
                            )
                            destination.write(
                                block, partial(self.write, batch, some, chunk, flag_not_finite=False)
                            )
                            advance(stored_pairs(layout, block))
            destination.finish()
