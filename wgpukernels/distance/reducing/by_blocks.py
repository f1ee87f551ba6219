"""Reducing stored blocks of distances: the host side of `wgsl/distance/reducing/reduce_block.wgsl`."""

from ...runtime.limits import ceil_div
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS
from ...tiles.destination import Writer
from ...tiles.grouping import Grouping
from ...tiles.layout import Block, Placement
from .job import Job
from .tracks import Totals, Tracks

_GROUPING = Grouping(size=8, spacing=1, per_tile=1)
_TRACK_CELLS = 16


class ReducedBlocks:
    """A `Destination` that adds each block of distances to the totals, and does not keep it."""

    def __init__(self, job: Job, totals: Totals, first_row: int) -> None:
        self._job, self._totals, self._first_row = job, totals, first_row
        self._arranged: dict[range, Tracks] = {}
        # The table of tracks must fit too, and there each group can leave most of a cell empty.
        words = job.batch.device.limits.chunk_words
        self.block_items = max(words - 2 * _GROUPING.size * job.groups.count, words // 4) // 8

    def write(self, block: Block, writer: Writer) -> None:
        (rows, columns), job, batch = block, self._job, self._job.batch
        if columns not in self._arranged:
            runs = job.groups.runs_in(columns)
            self._arranged = {columns: job.tracks(columns, runs, _GROUPING, _TRACK_CELLS)}
        tracks, threads = self._arranged[columns], batch.tuning.elementwise_threads
        distances = batch.scratch(len(rows) * len(columns))
        partials = batch.scratch(len(rows) * tracks.segments * job.reduction.words)
        writer(distances.buffer, Placement.whole(len(rows), len(columns)))
        inputs = {"reduction": job.reduction, "term": job.term.code, "grouping": _GROUPING}
        batch.launch(
            kernel("distance/reducing/reduce_block", threads=threads, **inputs),
            {"distances": distances.buffer, "table": tracks.table, "partials": partials.buffer},
            groups=ceil_div(len(rows) * tracks.count, threads),
            group_terms=threads * tracks.cells * _GROUPING.size * (VALUE_TERMS + job.term.cost),
            params={
                **job.term.params,
                **tracks.params,
                "tracks": tracks.count,
                "columns": len(columns),
                "end_row": len(rows),
                "diagonal": self._first_row + rows.start - columns.start,
            },
        )
        tracks.fold(partials.buffer, self._totals, rows)
        batch.submit()
        job.advance(distances.words)

    def finish(self) -> None:
        """The totals are read by later commands of the same batch."""
