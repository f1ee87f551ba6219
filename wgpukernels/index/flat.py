"""`FlatIndex`."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..inputs.ids import id_array
from ..inputs.rows import WideRows
from ..inputs.scalars import positive_int
from ..metrics.resolution import for_operands, index_metric
from ..neighbors.nearest import nearest
from ..neighbors.results import Neighbors
from ..runtime.device import current_device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..selection.lists import MAX_ITEMS
from .base import Index
from .codecs import Codecs
from .contents import Contents, stored_metric
from .files import Saved, Snapshot, State
from .filters import Filters
from .finding import Finder
from .ids import IdTable
from .int8_copy import Int8Copy
from .saved_rows import loaded, rows_state, saved_storage
from .shift import shift_of
from .vectors import no_vectors


class FlatIndex(Index[Contents]):
    """Vectors that stay on the GPU, all of which a search reads: by cosine, euclidean or dot distance, or
    as bits by hamming or jaccard.

    `storage` is "float64", "float32" or "float16", or "int8", "int4" or "int1", which give estimates.
    `refine` keeps a "float16" or "float32" copy off the device, from which candidates are scored again.
    """

    _KIND, _VERSION = "flat", 1

    def __init__(
        self,
        dim: int,
        metric: str = "euclidean",
        *,
        storage: DTypeLike = "float32",
        refine: DTypeLike | None = None,
    ) -> None:
        device, dim = current_device(), positive_int("dim", dim)
        if dim > device.max_dim:
            raise ValueError(f"dim is {dim:,}, and the limit is {device.max_dim:,}")
        spec = index_metric(metric)
        codecs = Codecs.named(spec, storage, refine)
        stride = codecs.stored.encoding.row_words(dim)
        rows = no_vectors(device, dim, stride, codecs, by_direction=spec.by_direction)
        super().__init__(stored_metric(spec, rows), Contents(rows, IdTable(), None))

    @property
    def nbytes(self) -> int:
        """The device memory of the vectors and ids, with removed rows and room to grow."""
        return self._contents.rows.nbytes

    def __repr__(self) -> str:
        return (
            f"FlatIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, {self._storage_options})"
        )

    def _check_capacity(self, rows: int) -> None:
        if rows > MAX_ITEMS:
            raise ValueError(
                f"an index holds at most {MAX_ITEMS:,} rows, with removed ones that `compact` would free"
            )

    def _finder(self, contents: Contents, earlier: Finder | None) -> Finder:
        return Finder(
            self._metric, contents.rows, Int8Copy(earlier.int8_copy if earlier else None, contents.rows)
        )

    def _publish(self, new: Contents, start: Contents, progress: bool | None) -> None:
        self._contents = new

    def _reclaimed(self, old: Contents, progress: bool | None) -> Contents:
        return self._compacted(old, progress)

    def search(
        self,
        q: ArrayLike,
        k: int,
        *,
        allow: Filters = None,
        exclude: Filters = None,
        oversample: float | None = None,
        progress: bool | None = None,
    ) -> Neighbors:
        """Find the `k` nearest rows to one query (dim,) or to many (n, dim).

        `allow` and `exclude` are each ids, a `Filter`, or a list with one of those for each query.
        An index with `refine` scores `oversample * k` candidates again.
        """
        return self._working_searcher().search(q, k, 0, allow, exclude, oversample, progress)

    def _search_unrounded(self, q: Array, k: int) -> Neighbors:
        """As `search`, but wide queries keep their precision whatever the storage."""
        if self._metric.is_wide or not (metric := for_operands(self._metric, [q])).is_wide:
            return self.search(q, k)
        searcher = self._working_searcher()
        batch, queries = Batch(searcher.device), WideRows("q", q, searcher.contents.shift)
        rows, forest = searcher.eligible().rows(), searcher.eligible().forest(metric)
        return nearest(batch, metric, queries, rows, k, resident=False, progress=None, forest=forest)

    def _state(self) -> State:
        contents = self._contents
        table = contents.table
        settings, arrays = rows_state(contents.rows, np.flatnonzero(table.live), contents.shift)
        settings |= {"dim": self.dim, "metric": self.metric, "next_id": table.next_id}
        return State(settings, {**arrays, "ids": table.ids[table.live]})

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        dim = saved.setting("dim", int)
        FlatIndex.__init__(self, dim, saved.setting("metric", str), **saved_storage(saved))
        empty = self._contents.rows.codec.empty(dim)
        vectors = saved.array("vectors", empty.dtype, (None, empty.shape[1]))
        ids = id_array("ids", saved.array("ids", np.int64, (len(vectors),)))
        origin = saved.array("shift", np.number, (dim,))
        table = IdTable(next_id=max(saved.setting("next_id", int), 0)).extended(ids, replacing=False)
        rows = loaded(self._contents.rows, vectors, ids, saved, self._check_rows)
        self._contents = Contents(rows, table, shift_of(origin))
        self._release_working_memory(self.nbytes)
