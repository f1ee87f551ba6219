"""Distances from a few queries to many rows: the host side of `wgsl/stream.wgsl`."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from ..inputs.rows import Chunk, RowSource
from ..metrics.table import Metric, packed_words
from ..runtime.buffers import Buffer
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.progress import progress_bar
from ..runtime.shaders import Params, kernel
from .destination import Destination
from .layout import Block, Placement
from .packing import prepare
from .tiling import TERMS_PER_RESULT

Mode = Literal["scores", "distances", "count", "groups"]

_QUERY_TILE = 8
_SLOTS_BY_LANES = 256
# A term takes about this many times as long as in the tile loop.
_SLOWDOWN = 4


def is_few(queries: int, dim: int) -> bool:
    """With more, it pays to pack the rows for the tile loop. Long rows are slower to pack."""
    return queries <= (32 if dim <= 512 else 64)


def _team(dim: int) -> int:
    """Give the lanes that share a row. It sets the order of summing, so it may depend on nothing else."""
    return 1 if dim <= 16 else 4 if dim <= 64 else 8 if dim <= 256 else 16


@dataclass(frozen=True)
class Stream:
    batch: Batch
    metric: Metric
    p: float  # Minkowski's exponent, or the score of a zero vector
    dim: int

    @property
    def most_prepared(self) -> int:
        """The most rows that one working copy holds."""
        return self.batch.device.limits.chunk_words // round_up(self._words, 4)

    @property
    def most_pairs(self) -> int:
        """The most pairs of one submission."""
        terms = _SLOWDOWN * (self._words * self.metric.cost + TERMS_PER_RESULT)
        return max(self.batch.device.limits.submission_terms // terms, 1)

    @property
    def _words(self) -> int:
        return packed_words(self.metric.prepare, self.dim)

    def parts(self, rows: RowSource, queries: int, most_pairs: int) -> list[range]:
        """Cut the rows so that each part leaves room for a tile of queries."""
        most = min(self.most_pairs, most_pairs) // min(queries, _QUERY_TILE)
        return rows.parts(
            self.batch.device.limits, most if self.metric.reads_in_place else min(most, self.most_prepared)
        )

    def bands(self, queries: int, rows: int, most_pairs: int) -> list[range]:
        most = min(self.most_pairs, most_pairs) // rows
        return split(range(queries), most, _QUERY_TILE if most >= _QUERY_TILE else 1)

    def prepare_queries(self, queries: Chunk) -> Chunk:
        return prepare(self.batch, queries, self.metric.prepare)

    def prepare_rows(self, rows: Chunk) -> Chunk:
        return rows if self.metric.reads_in_place else prepare(self.batch, rows, self.metric.prepare, side=1)

    def write(self, mode: Mode, queries: Chunk, rows: Chunk, output: Buffer, placement: Placement) -> None:
        self.launch(mode, queries, rows, output, placement.params)

    def launch(
        self,
        mode: Mode,
        queries: Chunk,
        rows: Chunk,
        output: Buffer,
        params: Params,
        ranked: tuple[Buffer, int] | None = None,
    ) -> None:
        """Run on prepared operands. `ranked` is each query's groups, and how many rows those come to."""
        assert queries.notes
        team = _team(self._words)
        tile = 1 if ranked or queries.rows == 1 else _QUERY_TILE // len(self.metric.terms)
        in_quads = rows.notes or not (rows.offset | rows.stride | rows.dim) % 4
        load_words = 2 if rows.half else 4 if in_quads else 1
        groups, slots = ranked or (queries.buffer, rows.rows)
        columns = queries.columns or queries.buffer
        params = {"first_row": 0, "end_row": queries.rows, **params}
        query_tiles = ceil_div(int(params["end_row"] - params["first_row"]), tile)
        self.batch.launch(
            kernel("stream", metric=self.metric, mode=mode, team=team, queries=tile, load_words=load_words),
            reads=[*rows.buffers, rows.notes or rows.buffer, queries.buffer, queries.notes, groups, columns],
            writes=[output],
            groups=query_tiles * ceil_div(slots, _SLOTS_BY_LANES // team),
            params={
                **rows.params,
                **params,
                "query_tiles": query_tiles,
                "first_prepared": queries.offset // queries.stride,
                "query_quads": queries.stride // 4,
                "quads": ceil_div(self._words, 4) if self.dim else 0,
                "p": self.p,
            },
        )

    def score(
        self, queries: RowSource, rows: RowSource, destination: Destination, progress: bool | None
    ) -> None:
        """Write every pair's score."""
        limits, pairs = self.batch.device.limits, queries.count * rows.count
        with progress_bar(progress, "pairs", pairs, brief=pairs <= self.most_pairs) as advance:
            for chosen in queries.parts(limits, self.most_prepared):
                prepared = self.prepare_queries(queries.stage(self.batch, chosen))
                for part in self.parts(rows, len(chosen), destination.block_items):
                    chunk = self.prepare_rows(rows.stage(self.batch, part))
                    for band in self.bands(len(chosen), len(part), destination.block_items):
                        block = Block(chosen[band.start : band.stop], part)
                        destination.write(block, partial(self.write, "scores", prepared.part(band), chunk))
                        advance(len(band) * len(part))
            destination.finish()
