"""Finding each row's nearest centre: the host side of `wgsl/clustering/shortlist.wgsl` and `assign.wgsl`."""

from collections.abc import Iterator
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..metrics.formula import Form, Formula, slack
from ..runtime.buffers import Buffer
from ..runtime.launcher import VALUE_TERMS, Batch
from ..runtime.limits import LOOP_BUDGET, Limits, ceil_div, split
from ..runtime.shaders import kernel, trusted_kernel
from ..runtime.storage import upload_table
from ..runtime.tuning import Tuning
from ..tiles.packing import LEFT, RIGHT, Packed
from ..tiles.tile_loop import TileLoop, panel_buffers
from .dataset import Block, Dataset

# A shortlist's word has a bit for each. So few centres need no shortlist.
_GROUP_CENTRES = 8
_MOST_LAUNCHED_CENTRES = 2048
_TURNS_PER_ROUND = 4  # beside those over the row
_THREADS = 32

_RESIDUAL = Form("residual.wgsl", stats_type="Sizes", stats_words=4)
_FLOAT32 = Formula(_RESIDUAL, "fma(a, b, sum)", "fma(-2.0, sum, column_stats.square)", cost=1)
_INT8 = Formula(
    _RESIDUAL._replace(part="residual_int8.wgsl", word_type="u32", per_word=4),
    "sum + dot4I8Packed(a, b)",
    "fma(f32(sum) * column_stats.step, -2.0 * row_stats.step, column_stats.square)",
    sum_type="i32",
)


class Assigned(NamedTuple):
    """A block with the outputs of assign.wgsl, which the next block's overwrite."""

    block: Block
    entries: Buffer
    squares: Buffer
    tallies: Buffer


def _team(dim: int) -> int:
    """The team sets the order of summing, so it is not tuned."""
    return 1 if dim <= 16 else 4 if dim <= 64 else 8 if dim <= 4096 else _THREADS


class Shortlisting(NamedTuple):
    """How a pass narrows the centres down. With no `tiling` it scores them all."""

    tiling: TileLoop | None
    centres: list[range]  # of each launch

    @property
    def groups(self) -> int:
        """The most that a row has in one launch."""
        return self.groups_in(self.centres[0])

    def groups_in(self, centres: range) -> int:
        return ceil_div(len(centres), self.tiling.tile.width) * self.tiling.tile.across if self.tiling else 1

    def row_words(self, dim: int) -> int:
        """Give the most that a row of a block takes in one buffer."""
        return max(self.groups, self.tiling.depth(dim) if self.tiling else 0)


def plan_shortlists(limits: Limits, tuning: Tuning, k: int, dim: int) -> list[Shortlisting]:
    """Give the ways to try, cheapest first. All give the same labels."""
    takes_int8 = tuning.int8_prefilter and dim >= tuning.int8_dim and k >= tuning.int8_centres
    plans = []
    for formula in (_INT8, _FLOAT32)[not takes_int8 :] if k > _GROUP_CENTRES else ():
        tiling = TileLoop.of(tuning, formula, dim, may_unroll=True)
        if len(tiling.tile.thread_columns) > _GROUP_CENTRES:
            tiling = TileLoop.of(Tuning(unrolled=tuning.unrolled), formula, dim, may_unroll=True)
        tile, depth = tiling.tile, tiling.depth(dim)
        # At worst, a row scores every centre.
        by_turns = LOOP_BUDGET // (ceil_div(dim, 4 * _team(dim)) + _TURNS_PER_ROUND)
        most = min(by_turns, limits.chunk_words // depth, _MOST_LAUNCHED_CENTRES)
        if most >= tile.width and 2 * tile.height * depth <= limits.chunk_words:
            plans.append(Shortlisting(tiling, split(range(k), most, tile.width)))
    return plans or [Shortlisting(None, split(range(k), _GROUP_CENTRES))]


class Assigner:
    """Keeps the blocks' packed rows from one pass to the next, as far as there is room."""

    def __init__(self, data: Dataset, plan: Shortlisting) -> None:
        self._data, self._plan, batch = data, plan, data.batch
        self._origin = upload_table(batch.device, data.origin)
        longest = max(map(len, data.parts))
        self._entries, self._squares, self._tallies, self._shortlists = (
            batch.scratch(longest * words).buffer for words in (2, 1, 4, plan.groups)
        )
        self._packed: dict[range, Packed] = {}
        self.is_kept = data.is_kept
        if plan.tiling and data.is_kept:
            words = plan.tiling.depth(data.dim) + _RESIDUAL.stats_words
            room = data.room(data.rows.count * words)
            self.is_kept = room == data.rows.count * words
            for block in data.blocks():
                if block.rows.stop * words <= room:
                    self._packed[block.rows] = self._pack(batch, block.chunk, LEFT)
            batch.submit()

    def assign(self, batch: Batch, centres: Chunk, *, weighted: bool = True) -> Iterator[Assigned]:
        data, plan = self._data, self._plan
        right = [self._pack(batch, centres.part(some), RIGHT) for some in plan.centres if plan.tiling]
        for block in data.blocks():
            left = plan.tiling and (self._packed.get(block.rows) or self._pack(batch, block.chunk, LEFT))
            for number, some in enumerate(plan.centres):
                if left:
                    self._shortlist(batch, left, right[number], len(block.rows), len(some))
                self._score(batch, block, centres, some, weighted=weighted)
            yield Assigned(block, self._entries, self._squares, self._tallies)
            batch.submit()

    def _pack(self, batch: Batch, chunk: Chunk, side: int) -> Packed:
        assert self._plan.tiling
        params = {"scale": self._data.scale, "slack": slack(chunk.dim)}
        return self._plan.tiling.pack(batch, chunk, side, {"origin": self._origin}, params)

    def _shortlist(self, batch: Batch, left: Packed, right: Packed, rows: int, centres: int) -> None:
        tiling, dim = self._plan.tiling, self._data.dim
        assert tiling
        tile_rows, tile_columns = ceil_div(rows, tiling.tile.height), ceil_div(centres, tiling.tile.width)
        batch.launch(
            trusted_kernel("clustering/shortlist", tiling=tiling),
            {**panel_buffers(left, right), "shortlists": self._shortlists},
            groups=tile_rows * tile_columns,
            group_terms=tiling.group_terms(tiling.depth(dim)),
            params={
                **self._data.params,
                **tiling.params(tiling.depth(dim)),
                "rows": rows,
                "tile_rows": tile_rows,
                "tile_columns": tile_columns,
                "slack": slack(dim),
            },
        )

    def _score(self, batch: Batch, block: Block, centres: Chunk, some: range, *, weighted: bool) -> None:
        data, team = self._data, _team(self._data.dim)
        tile, groups = self._plan.tiling and self._plan.tiling.tile, self._plan.groups_in(some)
        shape = {"threads": _THREADS, "team": team, "across": tile.across if tile else 0}
        batch.launch(
            kernel("clustering/assign", reading=block.reading, cosine=data.cosine, **shape),
            {
                **block.chunk.buffers,
                **block.weight_buffers,
                **({"shortlists": self._shortlists} if tile else {}),
                "centres": centres.buffer,
                "entries": self._entries,
                "squares": self._squares,
                "tallies": self._tallies,
            },
            groups=ceil_div(len(block.rows), _THREADS // team),
            group_terms=_THREADS
            // team
            * (data.stride * min(len(some), _GROUP_CENTRES) + groups)
            * VALUE_TERMS,
            params={
                **block.chunk.params,
                **data.params,
                "weighted": int(weighted and data.weights is not None),
                "first_row": block.rows.start,
                "first_centre": some.start,
                "centres": len(some),
                "centre_groups": groups,
                "k": centres.rows,
                "tile_width": tile.width if tile else 0,
            },
        )
