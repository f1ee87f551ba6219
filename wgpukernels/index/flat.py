"""`FlatIndex`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..inputs.ids import id_array
from ..inputs.rows import WideRows
from ..inputs.scalars import positive_int
from ..metrics.resolution import for_operands, index_metric
from ..neighbors.nearest import nearest
from ..neighbors.results import Neighbors
from ..runtime.device import current_device
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.recorded_calls import RecordedCalls
from ..selection.lists import MAX_ITEMS
from .base import Contents, Index, stored_metric
from .codecs import codec_named
from .files import Saved, Snapshot
from .ids import IdTable
from .recorded_search import RecordedSearch
from .shift import origin_of, shift_of
from .vectors import encoded_rows, no_vectors


@dataclass(frozen=True)
class _FlatContents(Contents):
    # The recorded search for the latest k. It binds these rows' buffers, so new contents start without one.
    searches: RecordedCalls[RecordedSearch] = field(default_factory=lambda: RecordedCalls(1), init=False)


class FlatIndex(Index[_FlatContents]):
    """Vectors that stay on the GPU, searched exactly by cosine, euclidean or dot distance.

    `storage="float16"` halves the memory, and `"float64"` keeps rows as they are given.
    """

    _KIND, _VERSION = "flat", 1

    def __init__(self, dim: int, metric: str = "euclidean", *, storage: DTypeLike = "float32") -> None:
        device, dim = current_device(), positive_int("dim", dim)
        if dim > device.max_dim:
            raise ValueError(f"dim is {dim:,}, and the limit is {device.max_dim:,}")
        spec, codec = index_metric(metric), codec_named(storage)
        rows = no_vectors(device, dim, codec.encoding.row_words(dim), codec)
        super().__init__(stored_metric(spec, rows), _FlatContents(rows, IdTable(), None))

    @property
    def nbytes(self) -> int:
        """The device memory of the vectors and ids, with removed rows and room to grow."""
        return self._contents.rows.nbytes

    def __repr__(self) -> str:
        return (
            f"FlatIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, storage={self.storage!r})"
        )

    def _check_capacity(self, rows: int) -> None:
        if rows > MAX_ITEMS:
            raise ValueError(f"an index holds at most {MAX_ITEMS:,} rows, with removed ones until `compact`")

    def _publish(self, new: Contents, start: _FlatContents | None, progress: bool | None) -> None:
        self._contents = _FlatContents(new.rows, new.table, new.shift)

    def search(
        self, q: ArrayLike, k: int, *, allow: ArrayLike | None = None, progress: bool | None = None
    ) -> Neighbors:
        """Find the `k` nearest rows to one query (dim,) or to many (n, dim), among the ids in `allow`."""
        contents = self._on_device()
        given, k = self._checked(contents, "q", q), positive_int("k", k)
        metric, rows = self._metric, contents.eligible(allow).rows
        queries, resident = self._queries(contents, given), not isinstance(given, np.ndarray)
        if allow is None and not flag("progress", progress) and RecordedSearch.suits(queries, rows, k):
            return contents.searches.run(
                (k, rows.storage.device.epoch),
                lambda: RecordedSearch(metric, rows, queries, k),
                lambda search: search.run(queries, resident=resident),
            )
        batch = Batch(rows.storage.device)
        return nearest(batch, metric, queries, rows, k, resident=resident, progress=progress)

    def _search_unrounded(self, q: Array, k: int) -> Neighbors:
        """As `search`, but wide queries keep their precision whatever the storage."""
        if self._metric.is_wide or not (metric := for_operands(self._metric, [q])).is_wide:
            return self.search(q, k)
        contents = self._on_device()
        batch, queries = Batch(contents.rows.storage.device), WideRows("q", q, contents.shift)
        return nearest(batch, metric, queries, contents.live.rows, k, resident=False, progress=None)

    def __getstate__(self) -> Snapshot:
        contents = self._contents
        table = contents.table
        arrays = {
            "vectors": encoded_rows(contents.rows, np.flatnonzero(table.live)),
            "ids": table.ids[table.live],
            "shift": origin_of(contents.shift, self.dim),
        }
        settings = {"dim": self.dim, "metric": self.metric, "storage": self.storage, "next_id": table.next_id}
        return self._snapshot(settings, arrays)

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        dim, storage = saved.setting("dim", int), saved.setting("storage", str)
        FlatIndex.__init__(self, dim, saved.setting("metric", str), storage=storage)
        codec = self._contents.rows.codec
        empty = codec.empty(dim)
        vectors = saved.array("vectors", empty.dtype, (None, empty.shape[1]))
        ids = id_array("ids", saved.array("ids", np.int64, (len(vectors),)))
        origin = saved.array("shift", np.number, (dim,))
        table = IdTable(next_id=max(saved.setting("next_id", int), 0)).extended(ids, replacing=False)
        rows = self._appended(self._contents.rows, codec.rows("vectors", vectors, dim), ids, False)
        self._contents = _FlatContents(rows, table, shift_of(origin))
        self._release_working_memory(self.nbytes)
