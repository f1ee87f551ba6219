"""`FlatIndex`."""

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arguments import AnyArray, positive_int, real_rows
from ..distance.metrics import METRICS, Metric
from ..distance.narrowing import Shift, narrowed_rows
from ..distance.tiling import max_dim
from ..rows import Rows, RowSource
from ..runtime.array import device_for
from ..runtime.device import current_device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.progress import progress_bar
from ..selection.lists import MAX_ITEMS
from .admission import check_rows, storage_name
from .files import Saveable, Saved, Snapshot
from .filters import allowed_mask
from .ids import IdTable, id_array
from .metrics import search_metric_name
from .nearest import nearest
from .offsets import first_shift, strays, unshift
from .results import Neighbors
from .single import SingleSearch
from .stored import StoredRows
from .vectors import appended, gathered, no_vectors


@dataclass(frozen=True)
class _Contents:
    """An index at one moment. A change replaces it whole, so a search needs no lock."""

    rows: StoredRows
    table: IdTable
    shift: Shift | None = None
    _singles: dict[int, SingleSearch] = field(default_factory=dict, init=False)  # by k; only the latest

    @cached_property
    def live_rows(self) -> StoredRows:
        if self.table.total == self.table.count:
            return self.rows
        return self.rows.only(self.table.live, self.table.ids)

    def search_single(self, metric: Metric, query: Rows, k: int, *, resident: bool) -> Neighbors:
        # Taking the recording out keeps other threads from running it meanwhile.
        single = self._singles.pop(k, None) or SingleSearch(metric, self.live_rows, k)
        found = single.run(query, resident=resident)
        self._singles.clear()
        self._singles[k] = single
        return found


class FlatIndex(Saveable):
    """Vectors that stay on the GPU, searched exactly by cosine, euclidean or dot distance.

    `storage="float16"` halves the memory; arithmetic is float32 either way.
    """

    _KIND = "flat"

    def __init__(self, dim: int, metric: str = "euclidean", *, storage: DTypeLike = "float32") -> None:
        device, dim = current_device(), positive_int("dim", dim)
        if dim > max_dim(device.limits):
            raise ValueError(f"dim is {dim:,}, and the limit is {max_dim(device.limits):,}")
        self._metric = search_metric_name(metric)
        self._changing = threading.Lock()
        self._contents = _Contents(
            no_vectors(device, dim, half=storage_name(storage) == "float16"), IdTable()
        )

    @property
    def dim(self) -> int:
        return self._contents.rows.dim

    @property
    def metric(self) -> str:
        return self._metric

    @property
    def storage(self) -> str:
        return "float16" if self._contents.rows.half else "float32"

    @property
    def nbytes(self) -> int:
        """The device memory of the vectors and ids, with removed rows and room to grow."""
        rows = self._contents.rows
        return sum(storage.nbytes for storage in (rows.storage, rows.ids) if storage)

    def __len__(self) -> int:
        return self._contents.table.total

    def __repr__(self) -> str:
        return (
            f"FlatIndex({len(self):,} rows, dim={self.dim}, metric={self.metric!r}, storage={self.storage!r})"
        )

    def add(
        self,
        x: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        replace: bool = False,
        progress: bool | None = None,
    ) -> Array:
        """Add one vector (dim,) or many (n, dim), and give their ids, which by default count up.

        An id that is in use is an error, unless `replace` is set.
        """
        vectors = self._checked("x", x)
        count = len(vectors) if vectors.ndim == 2 else 1
        given = None if ids is None else id_array("ids", ids).reshape(-1)
        if given is not None and len(given) != count:
            raise ValueError(f"ids must have one id for each of the {count:,} rows of x, got {len(given):,}")
        with self._changing:
            old = self._contents
            if old.table.count + count > MAX_ITEMS:
                raise ValueError(
                    f"an index holds at most {MAX_ITEMS:,} rows, with removed ones until `compact`"
                )
            new_ids = old.table.fresh_ids(count) if given is None else given
            table = old.table.extended(new_ids, replacing=replace)
            given_rows = np.asarray(vectors) if old.shift else vectors
            rows, shift = self._shifted_for(old, table.live[: old.table.count], given_rows)
            source = Rows("x", given_rows, shift)
            self._contents = _Contents(self._appended(rows, source, new_ids, progress), table, shift)
        return new_ids

    def _shifted_for(self, old: _Contents, live: Array, new: AnyArray) -> tuple[StoredRows, Shift | None]:
        """The first rows fix the shift. It is given up only in columns where it would spoil new values."""
        if not old.table.total or (old.shift and not live.any()):
            return old.rows, first_shift(new, self.storage) if self.metric == "euclidean" else None
        if not old.shift or not (stray_rows := strays(old.shift, np.asarray(new), self.storage)):
            return old.rows, old.shift
        stored = gathered(old.rows, np.arange(old.table.count))
        shift = unshift(stored, live, old.shift, stray_rows, self.storage)
        empty = no_vectors(old.rows.storage.device, self.dim, half=old.rows.half)
        return self._appended(empty, Rows("the index", stored), old.table.ids, False), shift

    def _appended(self, rows: StoredRows, source: RowSource, ids: Array, progress: bool | None) -> StoredRows:
        brief = source.count * self.dim <= rows.storage.device.limits.staging_words
        with progress_bar(progress, "rows", source.count, brief=brief) as advance:

            def check(part: range, peaks: Array) -> None:
                if isinstance(source, Rows):
                    check_rows(source, part, peaks, self.metric, half=rows.half)
                advance(len(part))

            return appended(rows, source, ids, check)

    def remove(self, ids: ArrayLike) -> None:
        """Remove rows by id. `compact` gives their memory back."""
        wanted = id_array("ids", ids).reshape(-1)
        with self._changing:
            table = self._contents.table
            self._contents = replace(self._contents, table=table.without(table.rows_of(wanted)))

    def get(self, ids: ArrayLike) -> Array:
        """Give rows as they were added, to the storage's precision: (dim,) for one id, (n, dim) for many."""
        contents, wanted = self._contents, id_array("ids", ids)
        rows, order = np.unique(contents.table.rows_of(wanted.reshape(-1)), return_inverse=True)
        vectors = gathered(contents.rows, rows)[order].reshape(*wanted.shape, self.dim)
        return vectors + contents.shift.origin.astype(np.float64) if contents.shift else vectors

    def compact(self, *, progress: bool | None = None) -> None:
        """Free the memory of removed rows, and the room kept for growth. Ids and results stay the same."""
        with self._changing:
            old = self._contents
            ids = old.table.ids[old.table.live]
            empty = no_vectors(old.rows.storage.device, self.dim, half=old.rows.half)
            rows = self._appended(empty, old.live_rows, ids, progress)
            table = IdTable(next_id=old.table.next_id).extended(ids, replacing=False)
            self._contents = _Contents(rows, table, old.shift)

    def search(
        self, q: ArrayLike, k: int, *, allow: ArrayLike | None = None, progress: bool | None = None
    ) -> Neighbors:
        """Find the `k` nearest rows to one query (dim,) or to many (n, dim), among the ids in `allow`."""
        contents, given, k = self._contents, self._checked("q", q), positive_int("k", k)
        metric, table = METRICS[self.metric], contents.table
        if allow is None:
            rows = contents.live_rows
        else:
            rows = contents.rows.only(table.live & allowed_mask(table.ids, allow), table.ids)
        if self.metric == "cosine":
            (queries,) = narrowed_rows(metric.invariance, q=given)
        else:
            queries = Rows("q", np.asarray(given) if contents.shift else given, contents.shift)
        resident = not isinstance(given, np.ndarray)
        if allow is None and not progress and SingleSearch.suits(queries, rows, k):
            return contents.search_single(metric, queries, k, resident=resident)
        batch = Batch(rows.storage.device)
        return nearest(batch, metric, 0.0, queries, rows, k, resident=resident, progress=progress)

    def _checked(self, name: str, value: ArrayLike) -> AnyArray:
        array = real_rows(name, value, self.dim)
        device_for(array, default=self._contents.rows.storage.device)
        return array

    def __getstate__(self) -> Snapshot:
        contents = self._contents
        table, dtype = contents.table, np.float16 if contents.rows.half else np.float32
        arrays = {
            "vectors": gathered(contents.rows, np.flatnonzero(table.live), dtype),
            "ids": table.ids[table.live],
            "shift": contents.shift.origin if contents.shift else np.zeros(self.dim),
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
        self._contents = _Contents(rows, table, Shift(origin) if origin.any() else None)
