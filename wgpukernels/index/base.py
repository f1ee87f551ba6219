"""What both kinds of index do alike: adding, removing, getting and compacting rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.ids import id_array, ids_for_rows
from ..inputs.scalars import positive_int
from ..neighbors.radius_hits import Hits
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.limits import MIB, WORD
from ..runtime.memory.storage import check_size
from ..runtime.progress import progress_bar
from .checking import check_rows
from .contents import Held
from .files.snapshots import Saveable
from .ids.filters import Filter, FilterReader, Filters, Ids
from .ids.table import IdTable
from .search.within_radius import search_within
from .storage.recoding import Coding
from .storage.rounding import BlurredError, unshifted
from .storage.row_access import decoded_rows
from .storage.vectors import appended, only_rows
from .tracebacks import frees_on_error
from .versions import Versions

_RELEASE_BYTES = 4 * MIB


class Index(Saveable, Versions[Held]):
    def _publish(self, new: Held, start: Held, progress: bool | None) -> None:
        """Make `new` the present version. It has the rows of `start`, and perhaps more after those."""
        self._contents = new

    def _reclaimed(self, old: Held, progress: bool | None) -> Held:
        return self._compacted(old, progress)

    @property
    def dim(self) -> int:
        """The number of values in a row, or of bits."""
        return self._contents.rows.dim

    @property
    def metric(self) -> str:
        """The name of the metric."""
        return self._contents.named_metric.name

    @property
    def storage(self) -> str:
        """The type that holds the rows now: the one that was named, or the one that the index has chosen."""
        return self._contents.rows.codec.name

    @property
    def refine(self) -> str | None:
        """The type of the finer copy from which a search scores its candidates again, if there is one."""
        finer = self._contents.rows.codecs.finer
        return finer.name if finer else None

    @property
    def _storage_options(self) -> str:
        return f"storage={self.storage!r}" + (f", refine={self.refine!r}" if self.refine else "")

    def __len__(self) -> int:
        return self._contents.table.total

    def __contains__(self, item: object) -> bool:
        return item in self._contents.table

    @property
    def ids(self) -> Array:
        """A copy of the ids, in the order of insertion."""
        return self._contents.table.live_ids

    def filter(self, allow: Ids = None, exclude: Ids = None) -> Filter:
        """Prepare a set of ids for many searches. It stays right as the index changes.

        Parameters
        ----------
        allow : array_like of int, set or Filter, optional
            The ids that a search may return. By default it may return any.
        exclude : array_like of int, set or Filter, optional
            The ids that it must not return, even if they are allowed.

        Returns
        -------
        Filter
            To pass as `allow` or `exclude` in searches of this index.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> index.search([0, 0], 1, allow=index.filter(exclude=[0])).ids.tolist()
        [1]
        """
        return FilterReader(self._identity, self._contents.table).prepared(allow, exclude)

    @frees_on_error
    def radius_search(
        self,
        q: ArrayLike,
        radius: float,
        *,
        allow: Filters = None,
        exclude: Filters = None,
        progress: bool | None = None,
    ) -> Hits:
        """Find every row that is at most `radius` from each query. It reads every row, also in a graph.

        Parameters
        ----------
        q : array_like, (dim,) or (n, dim)
        radius : float
            A distance, as `search` gives them. The boundary is included.
        allow, exclude : ids, Filter or list, optional
            The ids that may be returned, and those that must not be. A list has an entry for each query.
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Returns
        -------
        offsets : int64 array, (n + 1,)
            The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]` of the other two.
        distances : float32 array
        ids : int64 array

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> offsets, distances, ids = index.radius_search([0, 0], 5)
        >>> ids.tolist()
        [0, 1]
        """
        return search_within(self._working_searcher(), q, radius, allow, exclude, progress)

    @frees_on_error
    def warm_up(self, k: int = 10) -> None:
        """Upload the index and compile every kernel that `search` may need, so that no search waits for that.

        Parameters
        ----------
        k : int
            The number of hits that searches will usually ask for.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(32, "cosine")
        >>> index.warm_up(k=5)
        """
        self._working_searcher().warm_up(positive_int("k", k))

    @frees_on_error
    def add(
        self,
        x: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        replace: bool = False,
        progress: bool | None = None,
    ) -> Array:
        """Add rows to the index. If the call fails, the index is as it was.

        Parameters
        ----------
        x : array_like, (dim,) or (n, dim)
        ids : array_like of int, optional
            A non-negative id for each row. By default they count on from the largest ever used.
        replace : bool
            Whether a row may replace an earlier one that has its id. Otherwise that is an error.
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Returns
        -------
        int64 array, (n,)
            The rows' ids.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> index.add([[0, 0], [3, 4]], ids=[10, 20]).tolist()
        [10, 20]
        >>> index.add([9, 9]).tolist()
        [21]
        """
        vectors, replacing = self._on_device().checked("x", x), flag("replace", replace)
        count = len(vectors) if vectors.ndim == 2 else 1
        self._refuse_too_many(count + len(self) * (not replacing))
        given = None if ids is None else ids_for_rows(ids, count)
        if not count:
            return np.empty(0, np.int64)
        with self._changing:
            before, table = self.nbytes, self._contents.table
            new_ids = table.fresh_ids(count) if given is None else given
            for widens in (False, True):  # a second time only if some rows turn out to need float64
                with suppress(BlurredError):
                    self._add(vectors, new_ids, replacing, progress, widens=widens)
                    break
        # Free working memory after a large addition, or once small ones have added up to a few MiB.
        size = count * self.dim * WORD
        due = self._contents.table.count * self.dim * WORD % _RELEASE_BYTES < size
        if table.numbering is not self._contents.table.numbering:  # it was reclaimed, so all of it is new
            before = 0
        self._release_working_memory(max(self.nbytes - before, size, due * _RELEASE_BYTES))
        return new_ids

    def _refuse_too_many(self, rows: int) -> None:
        contents = self._on_device()
        contents.check_capacity(rows)
        check_size(contents.rows.storage.device, rows * contents.rows.stride)

    def _add(
        self, vectors: AnyArray, ids: Array, replacing: bool, progress: bool | None, *, widens: bool
    ) -> None:
        before = self._contents.table
        extended = before.extended(ids, replacing=replacing)

        def append(old: Held, reclaimed: bool) -> None:
            start = Coding.suiting(old, vectors, widens=widens).applied(old).recovered()
            table = old.table.extended(ids, replacing=replacing) if reclaimed else extended
            start.check_capacity(table.count)
            source = start.rows.codec.new_rows(vectors, start.rows.dim, start.shift)
            check = partial(check_rows, start, source)
            with self._progress(progress, len(ids)) as advance:
                rows = appended(start.rows, source, table.ids[start.rows.count :], check, advance)
            self._publish(replace(start, rows=rows, table=table), start, progress)

        def recodes() -> bool:
            return Coding.suiting(self._contents, vectors, widens=widens).rewrites(self._contents)

        remaining = before.without(before.find(ids)) if replacing else before
        is_full = extended.count > self._on_device().capacity and remaining.total < remaining.count
        self._change(remaining, append, progress, added=len(ids), must_reclaim=is_full, copies=recodes)

    def _progress(self, progress: bool | None, rows: int) -> AbstractContextManager[Callable[[int], object]]:
        brief = rows * self.dim <= self._contents.rows.storage.device.limits.staging_words
        return progress_bar(progress, "rows", rows, brief=brief)

    @frees_on_error
    def remove(self, ids: ArrayLike, *, missing: str = "raise") -> None:
        """Remove rows by their ids. Their memory is reclaimed once enough are gone.

        Parameters
        ----------
        ids : int or array_like of int
        missing : {"raise", "ignore"}
            What to do about an id that the index lacks.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> index.remove([1, 99], missing="ignore")
        >>> index.ids.tolist()
        [0, 2]
        """
        with self._changing:
            table = self._contents.table
            remaining = table.without(table.rows_to_remove(ids, missing))

            def publish(old: Held, reclaimed: bool) -> None:
                self._contents = old if reclaimed else replace(old, table=remaining)

            self._change(remaining, publish, None)
        if self._contents.table.numbering is not table.numbering:
            self._release_working_memory(max(self.nbytes, _RELEASE_BYTES))

    @frees_on_error
    def get(self, ids: ArrayLike) -> Array:
        """Give rows as they were added, to the precision of the storage.

        Parameters
        ----------
        ids : int or array_like of int

        Returns
        -------
        ndarray
            (dim,) for one id, or (n, dim) for many.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> index.get(1).tolist()
        [3.0, 4.0]
        """
        contents, wanted = self._contents, id_array("ids", ids)
        rows, order = np.unique(contents.table.rows_of(wanted.reshape(-1)), return_inverse=True)
        vectors = decoded_rows(contents.rows, rows)[order].reshape(*wanted.shape, self.dim)
        return unshifted(vectors, contents.shift)

    @frees_on_error
    def compact(self, *, progress: bool | None = None) -> None:
        """Free the memory of removed rows now, and the room that is kept for growth. Ids stay the same.

        Parameters
        ----------
        progress : bool, optional
            Whether to show a progress bar. By default long work shows one on a terminal.

        Examples
        --------
        >>> import wgpukernels as wk
        >>> index = wk.FlatIndex(2)
        >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
        >>> index.remove(0)
        >>> index.compact()
        >>> index.ids.tolist()
        [1, 2]
        """

        def publish(old: Held, reclaimed: bool) -> None:
            if reclaimed or not old.intact:  # an upload leaves no room to grow
                self._contents = old.recovered()
            else:
                self._publish(self._compacted(old, progress), old, progress)

        with self._changing:
            self._change(self._contents.table, publish, progress, must_reclaim=True, copies=lambda: True)
        self._release_working_memory(self.nbytes)

    def _compacted(self, old: Held, progress: bool | None) -> Held:
        """Give contents with only the live rows. A graph's links still have the old row numbers."""
        live = np.flatnonzero(old.table.live)
        ids = old.table.ids[live]
        with self._progress(progress, len(live)) as advance:
            rows = only_rows(old.rows, live, ids, advance)
        table = IdTable(next_id=old.table.next_id).extended(ids, replacing=False)
        return replace(old, rows=rows, table=table)
