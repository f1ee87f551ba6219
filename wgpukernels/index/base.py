"""What every index does with its rows and ids."""

import math
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.bits import bit_rows
from ..inputs.float32_conversion import Shift
from ..inputs.ids import id_array
from ..inputs.row_checks import MIN_PEAK, check_squarable, check_storable, check_walkable
from ..inputs.rows import Rows, RowSource, rows_in
from ..metrics.spec import Family, MetricSpec
from ..runtime.device import check_process
from ..runtime.errors import DeviceError
from ..runtime.flags import flag
from ..runtime.host import Array
from ..runtime.limits import MIB, WORD
from ..runtime.progress import progress_bar
from .blocks import kept
from .contents import Contents
from .files import Saveable
from .ids import IdTable
from .row_access import decoded_rows, reaches
from .shift import first_shift, stray_columns, unshift
from .stored import StoredRows
from .vectors import appended, emptied

_RELEASE_BYTES = 4 * MIB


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
        self._contents = contents

    @property
    def _changing(self) -> "threading.RLock":
        check_process()  # a forked child may have inherited the lock from a thread that it lacks
        return self._lock

    def _on_device(self) -> Held:
        """Give the contents for a call that needs the GPU."""
        if (contents := self._contents).intact:
            return contents
        with self._changing:
            if not self._contents.intact:
                self._contents = self._contents.recovered()
                self._release_working_memory(self.nbytes)
            return self._contents

    def _check_capacity(self, rows: int) -> None:
        """Raise `ValueError` unless the index can hold this many rows."""
        raise NotImplementedError

    def _publish(self, new: Contents, start: Held | None, progress: bool | None) -> None:
        """Make `new` the index. Its first rows are those of `start`, if any, though perhaps shifted anew."""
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
            before = self.nbytes
            new_ids = self._add(vectors, count, given, flag("replace", replace), progress)
        # Small additions count together, once in every few MiB of them.
        size = count * self.dim * WORD
        due = self._contents.table.count * self.dim * WORD % _RELEASE_BYTES < size
        self._release_working_memory(max(self.nbytes - before, size, due * _RELEASE_BYTES))
        return new_ids

    def _add(
        self, vectors: AnyArray, count: int, given: Array | None, replacing: bool, progress: bool | None
    ) -> Array:
        old = self._on_device()
        self._check_capacity(old.table.count + count)
        new_ids = old.table.fresh_ids(count) if given is None else given
        table = old.table.extended(new_ids, replacing=replacing)
        encoding = old.rows.codec.encoding
        given_rows = np.asarray(vectors) if old.shift or encoding.is_wide else vectors
        rows, shift = self._shifted_for(old, table.live[: old.table.count], given_rows)
        source = (
            bit_rows("x", vectors, self.dim)
            if encoding.is_truth
            else rows_in(encoding)("x", given_rows, shift)
        )
        extended = self._appended(rows, source, new_ids, progress)
        self._publish(Contents(extended, table, shift), old, progress)
        return new_ids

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

    def _shifted_for(self, old: Contents, live: Array, new: AnyArray) -> tuple[StoredRows, Shift | None]:
        """The first rows fix the shift. It is given up in columns where new values would lose by it."""
        codecs, codec = old.rows.codecs, old.rows.codecs.finest
        if not old.table.total or (old.shift and not live.any()):
            return old.rows, first_shift(new, codecs) if self._metric.invariance == "translation" else None
        if not old.shift or not (stray_rows := stray_columns(old.shift, np.asarray(new), codec)):
            return old.rows, old.shift
        stored = decoded_rows(old.rows, np.arange(old.table.count))
        shift = unshift(stored, live, old.shift, stray_rows, codec)
        source = rows_in(codec.encoding)("the index", stored)
        return self._appended(emptied(old.rows), source, old.table.ids, False), shift

    def _appended(self, rows: StoredRows, source: RowSource, ids: Array, progress: bool | None) -> StoredRows:
        brief = source.count * self.dim <= rows.storage.device.limits.staging_words
        check = partial(self._check_rows, source) if isinstance(source, Rows) else None
        if rows.rotation and isinstance(source, Rows) and _suit_any_axis(rows):
            rows = replace(rows, rotation=rows.rotation.fitted(source))
        with progress_bar(progress, "rows", source.count, brief=brief) as advance:
            return appended(rows, source, ids, check, advance)

    def remove(self, ids: ArrayLike) -> None:
        """Remove rows by id. `compact` gives their memory back."""
        with self._changing:
            table = self._contents.table
            wanted = id_array("ids", ids, (table.total, table.count, table.next_id)).reshape(-1)
            self._contents = replace(self._contents, table=table.without(table.rows_of(wanted)))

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
            self._publish(self._compacted(old, progress), old if old.live.everything else None, progress)
            del old
        self._release_working_memory(self.nbytes)

    def _compacted(self, old: Contents, progress: bool | None) -> Contents:
        ids = old.table.ids[old.table.live]
        rows = self._appended(emptied(old.rows), old.live.rows, ids, progress)
        return Contents(rows, IdTable(next_id=old.table.next_id).extended(ids, replacing=False), old.shift)
