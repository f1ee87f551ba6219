"""Moving centres to the means of sparse rows, which are summed a column at a time."""

from ..inputs.chunk import Chunk
from ..runtime.limits import ceil_div
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from .dataset import Assigned
from .means import Means
from .sparse_data import SUMS_PER_COLUMN, SparseData, SparsePortion


class SparseMeans(Means):
    _sums_rows = False

    def __init__(self, data: SparseData, k: int) -> None:
        super().__init__(data, k)
        self._centre_quads = ceil_div(k, 4)
        self._column_totals, self._column_partials = (
            data.batch.scratch(length * SUMS_PER_COLUMN * 4 * self._centre_quads)
            for length in (4 * data.quads, data.most_column_segments)
        )

    def begin(self, batch: Batch) -> None:
        super().begin(batch)
        batch.clear(self._column_totals)

    def add(self, batch: Batch, assigned: Assigned, centres: Chunk) -> None:
        portion, quads, threads = assigned.portion, self._centre_quads, batch.tuning.elementwise_threads
        assert isinstance(portion, SparsePortion)
        partials = self._column_partials.buffer
        for segments in portion.by_column:
            batch.launch(
                kernel("clustering/sparse/column_sums", reading=portion.reading, threads=threads),
                {
                    **segments.buffers,
                    "source_raw": segments.values.buffer,
                    "centres_raw": centres.buffer,
                    "entries": assigned.entries,
                    "tallies": assigned.tallies,
                    "partials": partials,
                },
                groups=ceil_div(segments.number * quads, threads),
                group_terms=threads * (segments.mean_length + 16) * VALUE_TERMS,
                params={
                    **self._data.params,
                    "segments": segments.number,
                    "k": self._k,
                    "centre_quads": quads,
                },
            )
            segments.add_up(batch, partials, SUMS_PER_COLUMN * quads, self._column_totals.buffer)
        super().add(batch, assigned, centres)

    def finish(self, batch: Batch, centres: Chunk, *, spherical: bool) -> None:
        params = {"spherical": int(spherical), "centre_quads": self._centre_quads}
        self._move(batch, centres, {"column_totals": self._column_totals.buffer}, params)
