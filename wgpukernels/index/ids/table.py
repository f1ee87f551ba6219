"""The user's ids, and the rows that they name."""

from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.ids import MAX_ID, filter_ids, id_array
from ...inputs.scalars import one_of, unwrapped
from ...runtime.host import Array
from . import bitsets
from .lookup import Lookup


@dataclass(frozen=True)
class IdTable:
    """Each row's id, and which rows are live. A change gives a new table, so a failed call changes nothing.

    Tables share the spare room at the end of their ids: append only to the latest one.
    """

    count: int = 0  # rows, removed ones too
    total: int = 0  # live rows
    next_id: int = 0
    _ids: Array = field(default_factory=lambda: np.empty(0, np.int64))
    live_bits: Array = field(default_factory=lambda: np.empty(0, np.uint32))
    lookup: Lookup = field(default_factory=Lookup)
    numbering: object = field(default_factory=object)  # shared by tables that give a row the same number

    @classmethod
    def of(cls, ids: Array, live: Array, next_id: int) -> "IdTable":
        """Give the table of loaded rows. The ids of the live ones must be distinct."""
        rows = np.flatnonzero(live)
        lookup, _ = Lookup().extended(ids[rows], rows)
        next_id = max(next_id, int(ids.max(initial=-1)) + 1)
        return cls(len(ids), len(rows), next_id, ids.copy(), bitsets.packed(live), lookup)

    @property
    def ids(self) -> Array:
        return self._ids[: self.count]

    @property
    def live(self) -> Array:
        """A bool for each row. Making it reads every row, so a search should use `live_bits`."""
        return bitsets.unpacked(self.live_bits, self.count)

    @property
    def live_ids(self) -> Array:
        """A copy of the live rows' ids, in the order of insertion."""
        return np.asarray(self.ids[self.live])

    def __contains__(self, item: object) -> bool:
        number = unwrapped("id", item)
        if not isinstance(number, Integral) or not 0 <= int(number) <= MAX_ID:
            return False
        return bool(self.find(np.array([number], np.int64))[0] >= 0)

    @property
    def mask_lengths(self) -> tuple[int, ...]:
        """The lengths at which a user's array of 0 and 1 is likely to be a mask, and not ids."""
        return self.total, self.count, self.next_id

    def find(self, ids: Array) -> Array:
        """Give the live row of each id, or -1."""
        rows = self.lookup.find(ids)
        return np.where(bitsets.holds(self.live_bits, rows), rows, -1) if self.count else rows

    def rows_with(self, ids: Array) -> Array:
        """Give the live rows with some distinct, ascending ids, in any order."""
        rows = self.lookup.rows_with(ids)
        return np.asarray(rows[bitsets.holds(self.live_bits, rows)])

    def rows_of(self, ids: Array) -> Array:
        rows = self.find(ids)
        if (unknown := ids[rows < 0]).size:
            raise ValueError(f"the index has no id {unknown[0]}")
        return rows

    def rows_to_remove(self, ids: ArrayLike, missing: str) -> Array:
        """Read the arguments of `remove`, and give each id's row, or -1 for an unknown id that is ignored."""
        if one_of("missing", missing, ("raise", "ignore")) == "ignore":
            return self.find(filter_ids("ids", ids, self.mask_lengths))
        return self.rows_of(id_array("ids", ids, self.mask_lengths).reshape(-1))

    def fresh_ids(self, count: int) -> Array:
        if self.next_id + count - 1 > MAX_ID:
            raise ValueError("default ids would pass 2**63 - 1; pass ids=")
        return np.arange(count, dtype=np.int64) + min(self.next_id, MAX_ID)

    def without(self, rows: Array) -> "IdTable":
        """Remove some rows. They may repeat, and -1 is none."""
        if not len(rows := rows[rows >= 0]):
            return self
        gone = bitsets.of_rows(rows, self.count) & self.live_bits
        total = self.total - int(bitsets.counts(gone[gone != 0]).sum())
        return replace(self, live_bits=self.live_bits ^ gone, total=total)

    def extended(self, ids: Array, *, replacing: bool) -> "IdTable":
        """Add a row for each id. When replacing, the last row with an id is the live one."""
        if not len(ids):
            return self
        count = self.count + len(ids)
        lookup, earlier = self.lookup.extended(ids, np.arange(self.count, count))
        live = np.ones(len(ids), bool)
        live[earlier[earlier >= self.count] - self.count] = False
        known = earlier[(earlier >= 0) & (earlier < self.count)]
        known = known[bitsets.holds(self.live_bits, known)]
        if not replacing and not live.all():
            raise ValueError(f"the id {ids[live.argmin()]} appears more than once in ids")
        if not replacing and len(known):
            raise ValueError(
                f"the index has the id {self.ids[known[0]]} already; pass replace=True to overwrite it"
            )
        kept = self.without(known)
        return IdTable(
            count,
            kept.total + int(np.count_nonzero(live)),
            max(self.next_id, int(ids.max()) + 1),
            _appended(kept._ids, self.count, ids),
            bitsets.extended(kept.live_bits, self.count + np.flatnonzero(live), count),
            lookup,
            self.numbering,
        )

    def padded(self, rows: int) -> "IdTable":
        """Add rows that count as removed."""
        return replace(
            self,
            count=self.count + rows,
            _ids=np.append(self.ids, np.full(rows, -1)),
            live_bits=bitsets.extended(self.live_bits, np.empty(0, np.int64), self.count + rows),
        )


def _appended(array: Array, used: int, values: Array) -> Array:
    if used + len(values) > len(array):
        return np.concatenate([array[:used], values, np.zeros(used // 2, array.dtype)])
    array[used : used + len(values)] = values
    return array
