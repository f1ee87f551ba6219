"""What every index does with its rows and ids."""

import math
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import ClassVar, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.bits import bit_rows
from ..inputs.float32_conversion import Shift
from ..inputs.ids import MAX_ID, filter_ids, id_array
from ..inputs.row_checks import MIN_PEAK, check_squarable, check_storable, check_walkable
from ..inputs.rows import Rows, RowSource, rows_in
from ..inputs.scalars import one_of, positive_int, unwrapped
from ..metrics.spec import Family, MetricSpec
from ..neighbors.radius_hits import Hits
from ..runtime.device import check_process
from ..runtime.errors import DeviceError, KernelError
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.limits import MIB, WORD
from ..runtime.progress import progress_bar
from .blocks import kept
from .contents import Contents
from .files import Saveable
from .filters import Filter, Filters, Ids
from .finding import Finder
from .ids import IdTable
from .row_access import decoded_rows, reaches
from .searching import Searcher
from .shift import first_shift, stray_columns, unshift
from .stored import StoredRows
from .vectors import appended, emptied
from .within_radius import search_within

_RELEASE_BYTES = 4 * MIB
# Removed rows are reclaimed once there is one for this many live ones. With the room to grow, an index then
# takes under 1.3 times the memory of its rows.
_LIVE_PER_REMOVED = 8
_LEAST_RECLAIMED = 64


def _suit_any_axis(rows: StoredRows) -> bool:
    """Tell whether there are no rows yet, or only zeros."""
    assert rows.rotation
    return not rows.count or not (rows.rotation.axis.any() or reaches(rows, math.ulp(0)))


Held = TypeVar("Held", bound=Contents)


class Index(Saveable, Generic[Held]):
    _WALKS: ClassVar[bool] = False

    def __init__(self, metric: MetricSpec, contents: Held) -> None:
        self._metric = metric
        self._lock = threading.RLock()
        self._identity = object()  # for its filters, which must not keep it alive
        self._failed_to_reclaim = 0  # this many removed rows
        self._searcher = Searcher(contents, self._finder(contents, None), self._identity)

    @property
    def _contents(self) -> Held:
        return cast(Held, self._searcher.contents)

    @_contents.setter
    def _contents(self, contents: Held) -> None:
        self._searcher = Searcher(contents, self._finder(contents, self._searcher.finder), self._identity)

    @property
    def _changing(self) -> "threading.RLock":
        check_process()  # a forked child may have inherited the lock from a thread that it lacks
        return self._lock

    def _on_device(self) -> Held:
        return cast(Held, self._working_searcher().contents)

    def _working_searcher(self) -> Searcher:
        """For a call that needs the GPU."""
        if (searcher := self._searcher).was_intact and not searcher.device.lost:
            return searcher
        with self._changing:
            if not self._contents.intact:
                self._contents = self._contents.recovered()
                self._release_working_memory(self.nbytes)
            return self._searcher

    def _finder(self, contents: Held, earlier: Finder | None) -> Finder:
        raise NotImplementedError

    def _check_capacity(self, rows: int) -> None:
        """Raise `ValueError` unless the index can hold this many rows."""
        raise NotImplementedError

    def _publish(self, new: Contents, start: Held, progress: bool | None) -> None:
        """Make `new` the index. Its first rows are those of `start`, though perhaps shifted anew."""
        raise NotImplementedError

    def _reclaimed(self, old: Held, progress: bool | None) -> Held:
        """Give a copy without the removed rows. It shares nothing that a change would write to."""
        raise NotImplementedError

    def _check_rows(self, source: Rows, part: range, peaks: Array) -> None:
        contents, metric = self._contents, self._metric.exact
        codecs, by_direction = contents.rows.codecs, metric.by_direction
        for argument, codec in (("storage", codecs.stored), ("refine", codecs.finer)):
            if codec:
                check_storable(
                    source, part, peaks, argument, codec.name, codec.values, by_direction=by_direction
                )
        if not (self._WALKS or codecs.stored.quantizes):
            return

        def row_name(row: int) -> str:
            return f"row {part[row]} of {source.name}"

        check_walkable(peaks, row_name, by_direction=by_direction)
        all_tiny = not part.start and 0 < peaks.max() < MIN_PEAK
        squares = metric.family is Family.EUCLIDEAN or (codecs.stored.quantizes and not by_direction)
        if squares and all_tiny and not reaches(contents.rows, MIN_PEAK):
            check_squarable(peaks, row_name)

    @property
    def dim(self) -> int:
        return self._contents.rows.dim

    @property
    def metric(self) -> str:
        return self._metric.name

    @property
    def storage(self) -> str:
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
        return self._searcher.filters.prepared(allow, exclude)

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
        vectors = self._on_device().checked("x", x)
        count = len(vectors) if vectors.ndim == 2 else 1
        given = None if ids is None else id_array("ids", ids).reshape(-1)
        if given is not None and len(given) != count:
            raise ValueError(f"ids must have one id for each of the {count:,} rows of x, got {len(given):,}")
        if not count:
            return np.empty(0, np.int64)
        with self._changing:
            before, numbering = self.nbytes, self._contents.table.numbering
            new_ids = self._add(vectors, count, given, flag("replace", replace), progress)
        # Small additions count together, once in every few MiB of them.
        size = count * self.dim * WORD
        due = self._contents.table.count * self.dim * WORD % _RELEASE_BYTES < size
        before *= numbering is self._contents.table.numbering  # reclaiming makes all of it anew
        self._release_working_memory(max(self.nbytes - before, size, due * _RELEASE_BYTES))
        return new_ids

    def _add(
        self, vectors: AnyArray, count: int, given: Array | None, replacing: bool, progress: bool | None
    ) -> Array:
        old = self._on_device()
        self._check_capacity(old.table.count + count)
        new_ids = old.table.fresh_ids(count) if given is None else given
        table = old.table.extended(new_ids, replacing=replacing)
        remaining = old.table.without(old.table.find(new_ids)) if replacing else old.table
        if lean := self._reclaimed_if_due(old, remaining, progress):
            old, remaining, table = lean, lean.table, lean.table.extended(new_ids, replacing=replacing)
        encoding = old.rows.codec.encoding
        given_rows = np.asarray(vectors) if old.shift or encoding.is_wide else vectors
        rows, shift = self._shifted_for(old, remaining, given_rows)
        source = (
            bit_rows("x", vectors, self.dim)
            if encoding.is_truth
            else rows_in(encoding)("x", given_rows, shift)
        )
        extended = self._appended(rows, source, new_ids, progress)
        self._publish(Contents(extended, table, shift), old, progress)
        return new_ids

    def _reclaimed_if_due(self, old: Held, remaining: IdTable, progress: bool | None) -> Held | None:
        """`remaining` is its table after a change, which goes ahead even if there is no room for a copy."""
        removed = remaining.count - remaining.total
        if removed < max(remaining.total // _LIVE_PER_REMOVED, _LEAST_RECLAIMED, 2 * self._failed_to_reclaim):
            return None
        self._failed_to_reclaim = 0
        try:
            return self._reclaimed(replace(old, table=remaining), progress) if old.can_reclaim else None
        except KernelError:
            raise
        except (DeviceError, MemoryError, OSError):
            self._failed_to_reclaim = removed
            return None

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

    def _shifted_for(
        self, old: Contents, remaining: IdTable, new: AnyArray
    ) -> tuple[StoredRows, Shift | None]:
        """The first rows fix the shift. It is given up in columns where new values would lose by it."""
        codecs, codec = old.rows.codecs, old.rows.codecs.finest
        if not old.table.total or (old.shift and not remaining.total):
            return old.rows, first_shift(new, codecs) if self._metric.invariance == "translation" else None
        if not old.shift or not (stray_rows := stray_columns(old.shift, np.asarray(new), codec)):
            return old.rows, old.shift
        stored = decoded_rows(old.rows, np.arange(old.table.count))
        shift = unshift(stored, remaining.live, old.shift, stray_rows, codec)
        source = rows_in(codec.encoding)("the index", stored)
        return self._appended(emptied(old.rows), source, old.table.ids, False), shift

    def _appended(self, rows: StoredRows, source: RowSource, ids: Array, progress: bool | None) -> StoredRows:
        brief = source.count * self.dim <= rows.storage.device.limits.staging_words
        check = partial(self._check_rows, source) if isinstance(source, Rows) else None
        if rows.rotation and isinstance(source, Rows) and _suit_any_axis(rows):
            rows = replace(rows, rotation=rows.rotation.fitted(source))
        with progress_bar(progress, "rows", source.count, brief=brief) as advance:
            return appended(rows, source, ids, check, advance)

    def remove(self, ids: ArrayLike, *, missing: str = "raise") -> None:
        """Remove rows by id. An id that the index lacks is an error, unless `missing` is "ignore"."""
        ignores = one_of("missing", missing, ("raise", "ignore")) == "ignore"
        with self._changing:
            old, read = self._contents, filter_ids if ignores else id_array
            wanted = read("ids", ids, old.table.mask_lengths).reshape(-1)
            remaining = old.table.without(old.table.find(wanted) if ignores else old.table.rows_of(wanted))
            lean = self._reclaimed_if_due(old, remaining, None)
            self._contents = lean or replace(old, table=remaining)
            del old
        if lean:
            self._release_working_memory(max(self.nbytes, _RELEASE_BYTES))

    def get(self, ids: ArrayLike) -> Array:
        """Give rows as they were added, as nearly as it can: (dim,) for one id, (n, dim) for many."""
        contents, wanted = self._contents, id_array("ids", ids)
        rows, order = np.unique(contents.table.rows_of(wanted.reshape(-1)), return_inverse=True)
        vectors = decoded_rows(contents.rows, rows)[order].reshape(*wanted.shape, self.dim)
        return vectors + contents.shift.origin.astype(np.float64) if contents.shift else vectors

    def compact(self, *, progress: bool | None = None) -> None:
        """Free the memory of removed rows, and the room kept for growth. Ids stay the same."""
        with self._changing:
            old = self._on_device()
            if old.table.total < old.table.count:
                self._contents = self._reclaimed(old, progress)
            else:
                self._publish(self._compacted(old, progress), old, progress)
            self._failed_to_reclaim = 0
            del old
        self._release_working_memory(self.nbytes)

    def _compacted(self, old: Contents, progress: bool | None) -> Contents:
        """Copy the live rows."""
        live = np.flatnonzero(old.table.live)
        ids = old.table.ids[live]
        rows = self._appended(emptied(old.rows), old.rows.only(live), ids, progress)
        return Contents(rows, IdTable(next_id=old.table.next_id).extended(ids, replacing=False), old.shift)
