"""Every sparse row against every dense centre: see `wgsl/clustering/sparse/segment_squares.wgsl`."""

from collections.abc import Iterator

from ..inputs.chunk import Chunk
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from .dataset import Assigned, Portion
from .sparse_data import SparseData, SparsePortion


class _Scorer:
    """Gives the square distances from `k` centres, in `_matrix`."""

    def __init__(self, data: SparseData, k: int) -> None:
        self._data, self._quads, batch = data, ceil_div(k, 4), data.batch
        self._threads, self._most_rows = batch.tuning.elementwise_threads, max(map(len, data.parts))
        self._params = {**data.params, "dim": data.dim, "k": k, "centre_quads": self._quads}
        lengths = data.encoding.words(data.dim), 2 * data.dim, data.most_row_segments, self._most_rows
        self._transposed, self._tree, self._partials, self._matrix = (
            batch.scratch(4 * self._quads * length) for length in lengths
        )

    def _scored(self, batch: Batch, centres: Chunk) -> Iterator[SparsePortion]:
        """Give each portion once the matrix has its rows."""
        self._transpose(batch, centres)
        for portion in self._data.portions():
            segments = portion.by_row
            batch.launch(
                kernel("clustering/sparse/segment_squares", reading=portion.reading, threads=self._threads),
                {
                    **segments.buffers,
                    "source_raw": segments.values.buffer,
                    "transposed": self._transposed.buffer,
                    "tree": self._tree.buffer,
                    "partials": self._partials.buffer,
                },
                groups=ceil_div(segments.number * self._quads, self._threads),
                group_terms=self._threads * (segments.mean_length + 1) * 4 * VALUE_TERMS,
                params={**self._params, "segments": segments.number},
            )
            batch.clear(self._matrix)
            segments.add_up(batch, self._partials.buffer, self._quads, self._matrix.buffer)
            yield portion

    def _transpose(self, batch: Batch, centres: Chunk) -> None:
        end, threads, tree = self._data.dim, self._threads, {"tree": self._tree.buffer}
        batch.launch(
            kernel("clustering/sparse/transpose", wide=self._data.encoding.is_wide, threads=threads),
            {**tree, "centres_raw": centres.buffer, "transposed": self._transposed.buffer},
            groups=ceil_div(end * self._quads, threads),
            params=self._params,
        )
        while end > 1:
            first = ceil_div(end, 2)
            batch.launch(
                kernel("clustering/sparse/tree_level", threads=threads),
                tree,
                groups=ceil_div((end - first) * self._quads, threads),
                params={"centre_quads": self._quads, "first_node": first, "end_node": end},
            )
            end = first


class SparseAssigner(_Scorer):
    def __init__(self, data: SparseData, k: int) -> None:
        super().__init__(data, k)
        self._squares, self._tallies = (
            data.batch.scratch(self._most_rows * words).buffer for words in (1, 4)
        )
        self.is_kept = data.is_kept

    def assign(self, batch: Batch, centres: Chunk, *, weighted: bool = True) -> Iterator[Assigned]:
        data = self._data
        for portion in self._scored(batch, centres):
            entries = batch.scratch(2 * len(portion.rows)).buffer
            batch.launch(
                kernel("clustering/sparse/nearest", cosine=data.cosine, threads=self._threads),
                {
                    **portion.weight_buffers,
                    "matrix": self._matrix.buffer,
                    "entries": entries,
                    "squares": self._squares,
                    "tallies": self._tallies,
                },
                groups=ceil_div(len(portion.rows), self._threads),
                group_terms=self._threads * centres.rows * VALUE_TERMS,
                params={
                    **self._params,
                    **portion.params,
                    "weighted": int(weighted and data.weights is not None),
                    "first_row": portion.rows.start,
                },
            )
            yield Assigned(portion, entries, self._squares, self._tallies)
            batch.submit()


class SparseTrials(_Scorer):
    def write(self, batch: Batch, candidates: Chunk, distances: Buffer) -> Iterator[Portion]:
        """As `DenseTrials.write`."""
        for portion in self._scored(batch, candidates):
            batch.launch(
                kernel("clustering/sparse/trial_distances", threads=self._threads),
                {"matrix": self._matrix.buffer, "distances": distances},
                groups=ceil_div(candidates.rows * len(portion.rows), self._threads),
                params={**self._params, **portion.params},
            )
            yield portion
