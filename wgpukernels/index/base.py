"""What every index does with its rows and ids."""

import gc
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import ClassVar, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.bits import bit_rows
from ..inputs.ids import MAX_ID, filter_ids, id_array
from ..inputs.row_checks import MIN_PEAK, check_squarable, check_storable, check_walkable
from ..inputs.rows import Rows, rows_in
from ..inputs.scalars import one_of, positive_int, unwrapped
from ..metrics.spec import Family
from ..neighbors.radius_hits import Hits
from ..runtime.device import check_process
from ..runtime.errors import DeviceError, DeviceMemoryError, KernelError
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.limits import MIB, WORD
from ..runtime.progress import progress_bar
from ..runtime.storage import check_size
from .blocks import kept
from .contents import Contents
from .files import Saveable
from .filters import Filter, FilterReader, Filters, Ids
from .finding import Finder
from .ids import IdTable
from .recoding import Coding
from .rounding import unshifted
from .row_access import decoded_rows, reaches
from .searching import Searcher
from .stored import StoredRows
from .vectors import appended, only_rows
from .within_radius import search_within

_RELEASE_BYTES = 4 * MIB
# Removed rows are reclaimed once there is one for this many live ones. With the room to grow, an index then
# takes under 1.3 times the memory of its rows.
_LIVE_PER_REMOVED = 8
_LEAST_RECLAIMED = 64
# The wait for searches that still read memory which a change needs.
_NAPS = (0.005,) * 400

Held = TypeVar("Held", bound=Contents)


class Index(Saveable, Generic[Held]):
    _WALKS: ClassVar[bool] = False

    def __init__(self, contents: Held) -> None:
        self._lock = threading.RLock()
        self._identity = object()  # for its filters, which must not keep it alive
        self._failed_to_reclaim = 0  # this many removed rows
        # One value, so that they change together. Only contents that are on the device have a searcher.
        self._version: tuple[Held, Searcher | None] = contents, None
        self._contents = contents

    @property
    def _contents(self) -> Held:
        return self._version[0]

    @_contents.setter
    def _contents(self, contents: Held) -> None:
        earlier = searcher.finder if (searcher := self._version[1]) else None
        searcher = Searcher(contents, self._finder, earlier, self._identity) if contents.intact else None
        self._version = contents, searcher

    @property
    def _changing(self) -> "threading.RLock":
        check_process()  # a forked child may have inherited the lock from a thread that it lacks
        return self._lock

    def _on_device(self) -> Held:
        return cast(Held, self._working_searcher().contents)

    def _working_searcher(self) -> Searcher:
        """Give the searcher for a call that needs the GPU, and first upload the index if it is not there."""
        while not (searcher := self._version[1]) or searcher.device.lost:
            with self._changing:
                if self._version[1] is searcher:
                    self._contents = self._contents.recovered()
                    self._release_working_memory(self.nbytes)
        return searcher

    @staticmethod
    def _finder(contents: Held, earlier: Finder | None) -> Finder:
        raise NotImplementedError

    def _publish(self, new: Contents, start: Held, progress: bool | None) -> None:
        """Make `new` the index. Its first rows are those of `start`."""
        raise NotImplementedError

    def _reclaimed(self, old: Held, progress: bool | None) -> Held:
        """Give a copy without the removed rows. It shares nothing that a change would write to."""
        raise NotImplementedError

    def _check_rows(self, stored: StoredRows, source: Rows, part: range, peaks: Array) -> None:
        metric, codecs = self._contents.named_metric, stored.codecs
        by_direction = metric.by_direction

        def row_name(row: int) -> str:
            return f"row {part[row]} of {source.name}"

        def are_all_below(magnitude: float) -> bool:
            return not part.start and 0 < peaks.max() < magnitude and not reaches(stored, magnitude)

        for argument, codec in (("storage", codecs.stored), ("refine", codecs.finer)):
            if not codec:
                continue
            check_storable(source, part, peaks, argument, codec.name, codec.values, by_direction=by_direction)
            if are_all_below(codec.values.smallest):
                raise ValueError(
                    f"{row_name(int(peaks.argmax()))} has the largest value, {peaks.max():.3g}, which is too "
                    f"small for {codec.name}; scale the rows up or use {argument}='float32'"
                )
        if self._WALKS or codecs.stored.quantizes:
            check_walkable(peaks, row_name, by_direction=by_direction)
            squares = metric.family is Family.EUCLIDEAN or (codecs.stored.quantizes and not by_direction)
            if squares and are_all_below(MIN_PEAK):
                check_squarable(peaks, row_name)

    @property
    def dim(self) -> int:
        return self._contents.rows.dim

    @property
    def metric(self) -> str:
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

    @property
    def nbytes(self) -> int:
        raise NotImplementedError

    def __len__(self) -> int:
        return self._contents.table.total

    def __contains__(self, item: object) -> bool:
        number = unwrapped("id", item)
        if not isinstance(number, Integral) or not 0 <= int(number) <= MAX_ID:
            return False
        return bool(self._contents.table.find(np.array([number], np.int64))[0] >= 0)

    @property
    def ids(self) -> Array:
        """A copy of the ids, in the order of insertion."""
        table = self._contents.table
        return np.asarray(table.ids[table.live])

    def filter(self, allow: Ids = None, exclude: Ids = None) -> Filter:
        """Prepare ids for many searches, to pass as `allow`. It stays right as the index changes."""
        return FilterReader(self._identity, self._contents.table).prepared(allow, exclude)

    def radius_search(
        self,
        q: ArrayLike,
        radius: float,
        *,
        allow: Filters = None,
        exclude: Filters = None,
        progress: bool | None = None,
    ) -> Hits:
        """Find every row at most `radius` from each query, exactly, as (offsets, distances, ids).

        The hits of query i, nearest first, are at `offsets[i]:offsets[i + 1]`. The rows are those of `get`.
        """
        return search_within(self._working_searcher(), q, radius, allow, exclude, progress)

    def warm_up(self, k: int = 10) -> None:
        """Compile every kernel that a search for `k` hits may need, so that none has to wait for that."""
        self._working_searcher().warm_up(positive_int("k", k))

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
        vectors, replacing = self._on_device().checked("x", x), flag("replace", replace)
        count = len(vectors) if vectors.ndim == 2 else 1
        self._refuse_too_many(count + len(self) * (not replacing))
        given = None if ids is None else id_array("ids", ids).reshape(-1)
        if given is not None and len(given) != count:
            raise ValueError(f"ids must have one id for each of the {count:,} rows of x, got {len(given):,}")
        if not count:
            return np.empty(0, np.int64)
        with self._changing:
            before, table = self.nbytes, self._contents.table
            new_ids = table.fresh_ids(count) if given is None else given
            self._add(vectors, new_ids, replacing, progress)
        # Small additions count together, once in every few MiB of them.
        size = count * self.dim * WORD
        due = self._contents.table.count * self.dim * WORD % _RELEASE_BYTES < size
        before *= table.numbering is self._contents.table.numbering  # reclaiming makes all of it anew
        self._release_working_memory(max(self.nbytes - before, size, due * _RELEASE_BYTES))
        return new_ids

    def _refuse_too_many(self, rows: int) -> None:
        contents = self._on_device()
        contents.check_capacity(rows)
        check_size(contents.rows.storage.device, rows * contents.rows.stride)

    def _add(self, vectors: AnyArray, ids: Array, replacing: bool, progress: bool | None) -> None:
        before = self._contents.table
        extended = before.extended(ids, replacing=replacing)

        def append(lean: Held | None) -> None:
            old = lean or self._contents
            start = Coding.suiting(old, vectors).applied(old).recovered()
            table = lean.table.extended(ids, replacing=replacing) if lean else extended
            start.check_capacity(table.count)
            rows, encoding = start.rows, start.rows.codec.encoding
            given = np.asarray(vectors) if start.shift or encoding.is_wide else vectors
            source = (
                bit_rows("x", vectors, self.dim)
                if encoding.is_truth
                else rows_in(encoding)("x", given, start.shift)
            )
            with self._progress(progress, len(ids)) as advance:
                rows = appended(
                    rows, source, table.ids[rows.count :], partial(self._check_rows, rows, source), advance
                )
            self._publish(replace(start, rows=rows, table=table), start, progress)

        def recodes() -> bool:
            return Coding.suiting(self._contents, vectors).rewrites(self._contents)

        remaining = before.without(before.find(ids)) if replacing else before
        self._change(
            remaining,
            append,
            progress,
            must_reclaim=extended.count > self._on_device().capacity,
            copies=recodes,
        )

    def _change(
        self,
        remaining: IdTable,
        finish: Callable[[Held | None], None],
        progress: bool | None,
        *,
        must_reclaim: bool = False,
        copies: Callable[[], bool] = bool,
    ) -> None:
        """Make a change that leaves the `remaining` rows, and reclaim the removed ones if they are many.

        `finish` publishes the change, from the reclaimed index or with None from the present one. `copies`
        tells whether it copies the whole index anyway. If the device has no room for a copy beside the index,
        the index first moves to the host.
        """
        removed, contents = remaining.count - remaining.total, self._contents
        least = max(remaining.total // _LIVE_PER_REMOVED, _LEAST_RECLAIMED, 2 * self._failed_to_reclaim)
        can_reclaim = bool(removed) and (contents.can_reclaim or must_reclaim)
        is_due = can_reclaim and (
            must_reclaim or (contents.intact and (removed >= least or not remaining.total))
        )
        del contents

        def attempt(reclaims: bool) -> None:
            finish(self._reclaimed(replace(self._contents, table=remaining), progress) if reclaims else None)
            self._failed_to_reclaim *= not reclaims

        try:
            try:
                return attempt(is_due)
            except DeviceMemoryError:
                if not (can_reclaim or copies()):
                    raise
            self._leave_device()
            return attempt(can_reclaim)
        except (DeviceError, MemoryError, OSError) as error:
            if must_reclaim or not is_due or isinstance(error, KernelError):
                raise
        # Reclaiming can wait, as it must while the disk is full.
        self._failed_to_reclaim = removed
        return attempt(False)

    def _leave_device(self) -> None:
        """Free the index's device memory, once the searches under way have ended."""
        records = weakref.ref(self._contents.rows.storage)
        self._contents = self._contents.offloaded()
        gc.collect()
        for nap in _NAPS:
            if records():
                time.sleep(nap)

    def _progress(self, progress: bool | None, rows: int) -> AbstractContextManager[Callable[[int], object]]:
        brief = rows * self.dim <= self._contents.rows.storage.device.limits.staging_words
        return progress_bar(progress, "rows", rows, brief=brief)

    def _release_working_memory(self, added_bytes: int) -> None:
        """After a large change, give the host back the memory of scratch, outgrown pages and lookups."""
        device = self._contents.rows.storage.device
        if device.limits.shares_host_memory and added_bytes >= MIB:
            # The change is made, so a fault here must not fail it.
            with self._changing, suppress(OSError):
                if self._contents.rows.host:
                    self._contents = self._contents.with_lookups_moved(partial(kept, device.limits))
            with suppress(DeviceError):
                device.release_idle()

    def remove(self, ids: ArrayLike, *, missing: str = "raise") -> None:
        """Remove rows by id. An id that the index lacks is an error, unless `missing` is "ignore"."""
        ignores = one_of("missing", missing, ("raise", "ignore")) == "ignore"
        with self._changing:
            table, read = self._contents.table, filter_ids if ignores else id_array
            wanted = read("ids", ids, table.mask_lengths).reshape(-1)
            remaining = table.without(table.find(wanted) if ignores else table.rows_of(wanted))

            def publish(lean: Held | None) -> None:
                self._contents = lean or replace(self._contents, table=remaining)

            self._change(remaining, publish, None)
        if self._contents.table.numbering is not table.numbering:
            self._release_working_memory(max(self.nbytes, _RELEASE_BYTES))

    def get(self, ids: ArrayLike) -> Array:
        """Give rows as they were added, as nearly as it can: (dim,) for one id, (n, dim) for many."""
        contents, wanted = self._contents, id_array("ids", ids)
        rows, order = np.unique(contents.table.rows_of(wanted.reshape(-1)), return_inverse=True)
        return unshifted(
            decoded_rows(contents.rows, rows)[order].reshape(*wanted.shape, self.dim), contents.shift
        )

    def compact(self, *, progress: bool | None = None) -> None:
        """Free the memory of removed rows, and the room kept for growth. Ids stay the same."""

        def publish(lean: Held | None) -> None:
            old = self._contents
            if lean or not old.intact:  # an upload leaves no room to grow
                self._contents = lean or old.recovered()
            else:
                self._publish(self._compacted(old, progress), old, progress)

        with self._changing:
            self._change(self._contents.table, publish, progress, must_reclaim=True, copies=lambda: True)
        self._release_working_memory(self.nbytes)

    def _compacted(self, old: Held, progress: bool | None) -> Held:
        """Copy the live rows. Anything else that refers to rows by their numbers is as it was."""
        live = np.flatnonzero(old.table.live)
        ids = old.table.ids[live]
        with self._progress(progress, len(live)) as advance:
            rows = only_rows(old.rows, live, ids, advance)
        return replace(
            old, rows=rows, table=IdTable(next_id=old.table.next_id).extended(ids, replacing=False)
        )
