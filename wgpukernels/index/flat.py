"""`FlatIndex`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..inputs.arguments import positive_int
from ..inputs.rows import Rows
from ..metrics.table import METRICS, Metric
from ..neighbors.metrics import search_metric_name
from ..neighbors.nearest import nearest
from ..neighbors.results import Neighbors
from ..runtime.device import current_device
from ..runtime.launcher import Batch
from ..runtime.limits import round_up
from ..selection.lists import MAX_ITEMS
from ..tiles.tiling import max_dim
from .base import Contents, Index
from .files import Saved, Snapshot
from .ids import IdTable, id_array
from .recorded_search import SingleSearch
from .row_checks import storage_name
from .shift import origin_of, shift_of
from .vectors import gathered, no_vectors


@dataclass(frozen=True)
class _FlatContents(Contents):
    _singles: dict[int, SingleSearch] = field(default_factory=dict, init=False)  # by k; only the latest

    def search_single(self, metric: Metric, query: Rows, k: int, *, resident: bool) -> Neighbors:
        # Taking the recording out keeps other threads from running it meanwhile.
        single = self._singles.pop(k, None) or SingleSearch(metric, self.live.rows, k)
        found = single.run(query, resident=resident)
        self._singles.clear()
        self._singles[k] = single
        return found


class FlatIndex(Index[_FlatContents]):
    """Vectors that stay on the GPU, searched exactly by cosine, euclidean or dot distance.

    `storage="float16"` halves the memory; arithmetic is float32 either way.
    """

    _KIND, _VERSION = "flat", 1

    def __init__(self, dim: int, metric: str = "euclidean", *, storage: DTypeLike = "float32") -> None:
        device, dim = current_device(), positive_int("dim", dim)
        if dim > max_dim(device.limits):
            raise ValueError(f"dim is {dim:,}, and the limit is {max_dim(device.limits):,}")
        metric, half = search_metric_name(metric), storage_name(storage) == "float16"
        rows = no_vectors(device, dim, round_up(dim, 4) // 2 if half else dim, half=half)
        super().__init__(metric, _FlatContents(rows, IdTable(), None))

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
        metric, rows = METRICS[self.metric], contents.eligible(allow).rows
        queries, resident = self._queries(contents, given), not isinstance(given, np.ndarray)
        if allow is None and not progress and SingleSearch.suits(queries, rows, k):
            return contents.search_single(metric, queries, k, resident=resident)
        batch = Batch(rows.storage.device)
        return nearest(batch, metric, 0.0, queries, rows, k, resident=resident, progress=progress)

    def __getstate__(self) -> Snapshot:
        contents = self._contents
        table, dtype = contents.table, np.float16 if contents.rows.half else np.float32
        arrays = {
            "vectors": gathered(contents.rows, np.flatnonzero(table.live), dtype),
            "ids": table.ids[table.live],
            "shift": origin_of(contents.shift, self.dim),
        }
        settings = {"dim": self.dim, "metric": self.metric, "storage": self.storage, "next_id": table.next_id}
        return self._snapshot(settings, arrays)

    def __setstate__(self, state: Snapshot) -> None:
        saved = Saved(state)
        dim, storage = saved.setting("dim", int), saved.setting("storage", str)
        FlatIndex.__init__(self, dim, saved.setting("metric", str), storage=storage)
        vectors = saved.array("vectors", storage, (None, dim))
        ids = id_array("ids", saved.array("ids", np.int64, (len(vectors),)))
        origin = saved.array("shift", np.number, (dim,))
        table = IdTable(next_id=max(saved.setting("next_id", int), 0)).extended(ids, replacing=False)
        rows = self._appended(self._contents.rows, Rows("vectors", vectors), ids, False)
        self._contents = _FlatContents(rows, table, shift_of(origin))
