"""Dense rows against centres: the host side of `wgsl/clustering/shortlist.wgsl` and `assign.wgsl`."""

from collections.abc import Iterator

from ..inputs.chunk import Chunk
from ..metrics.formula import slack
from ..metrics.table import METRICS
from ..metrics.wide import widened
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer
from ..runtime.memory.storage import upload_table
from ..runtime.shaders.templates import kernel, trusted_kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..tiles.layout import Placement
from ..tiles.packing import LEFT, RIGHT, Packed
from ..tiles.streaming import Stream
from ..tiles.tile_loop import panel_buffers
from .dataset import Assigned, Portion
from .dense_data import DenseData, DensePortion
from .shortlisting import GROUP_CENTRES, RESIDUAL, Shortlisting, team_size


class DenseAssigner:
    """Keeps the portions' packed rows from one pass to the next, as far as there is room."""

    def __init__(self, data: DenseData, plan: Shortlisting) -> None:
        self._data, self._plan, batch = data, plan, data.batch
        self._origin = upload_table(batch.device, data.origin)
        longest = max(map(len, data.parts))
        self._squares, self._tallies, self._shortlists = (
            batch.scratch(longest * words).buffer for words in (1, 4, plan.groups)
        )
        self._packed: dict[range, Packed] = {}
        self.is_kept = data.is_kept
        if plan.tiling and data.is_kept:
            words = plan.tiling.depth(data.dim) + RESIDUAL.stats_words
            room = data.room(data.count * words)
            self.is_kept = room == data.count * words
            for portion in data.portions():
                if portion.rows.stop * words <= room:
                    self._packed[portion.rows] = self._pack(batch, portion.chunk, LEFT)
            batch.submit()

    def assign(self, batch: Batch, centres: Chunk, *, weighted: bool = True) -> Iterator[Assigned]:
        data, plan = self._data, self._plan
        right = [self._pack(batch, centres.part(some), RIGHT) for some in plan.centres if plan.tiling]
        for portion in data.portions():
            left = plan.tiling and (self._packed.get(portion.rows) or self._pack(batch, portion.chunk, LEFT))
            entries = batch.scratch(2 * len(portion.rows)).buffer
            for number, some in enumerate(plan.centres):
                if left:
                    self._shortlist(batch, left, right[number], len(portion.rows), len(some))
                self._score(batch, portion, centres, some, entries, weighted=weighted)
            yield Assigned(portion, entries, self._squares, self._tallies)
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
            groups=tiling.workgroups(tile_rows, tile_columns),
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

    def _score(
        self,
        batch: Batch,
        portion: DensePortion,
        centres: Chunk,
        some: range,
        entries: Buffer,
        *,
        weighted: bool,
    ) -> None:
        data, team = self._data, team_size(self._data.dim)
        grouping, groups = self._plan.grouping, self._plan.groups_in(some)
        threads, loads = self._plan.scoring
        shape = {"threads": threads, "loads": loads, "team": team, "grouping": grouping}
        batch.launch(
            kernel("clustering/assign", reading=portion.reading, cosine=data.cosine, **shape),
            {
                **portion.chunk.buffers,
                **portion.weight_buffers,
                **({"shortlists": self._shortlists} if grouping else {}),
                "centres": centres.buffer,
                "entries": entries,
                "squares": self._squares,
                "tallies": self._tallies,
            },
            groups=ceil_div(len(portion.rows), threads // team),
            group_terms=threads
            // team
            * (data.stride * min(len(some), GROUP_CENTRES) + groups)
            * VALUE_TERMS,
            params={
                **portion.chunk.params,
                **data.params,
                "weighted": int(weighted and data.weights is not None),
                "first_row": portion.rows.start,
                "first_centre": some.start,
                "centres": len(some),
                "centre_groups": groups,
                "k": centres.rows,
                "span": grouping.span if grouping else 0,
            },
        )


class DenseTrials:
    """Gives the rows' distances from the candidates of k-means++."""

    def __init__(self, data: DenseData) -> None:
        batch = data.batch
        metric = widened(METRICS["euclidean"], data.dim) if data.encoding.is_wide else METRICS["euclidean"]
        self._stream = Stream(batch.device.limits, batch.tuning, metric.formula, metric.params, data.dim)
        self._data = data

    def write(self, batch: Batch, candidates: Chunk, distances: Buffer) -> Iterator[Portion]:
        """Give each portion once `distances` has its row for each candidate."""
        prepared = self._stream.prepare_queries(batch, candidates)
        for portion in self._data.portions():
            placement, chunk = (
                Placement.whole(candidates.rows, len(portion.rows)),
                portion.chunk._replace(stats=None),
            )
            self._stream.write(batch, prepared, chunk, distances, placement, flag_not_finite=False)
            yield portion
