"""Which rows a search may return."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.ids import allowed_ids
from ..runtime.buffers import Buffer
from ..runtime.host import Array
from ..runtime.storage import upload_table
from .ids import IdTable
from .stored import StoredRows

# Looking one id up takes about as long as testing this many rows' ids.
_ROWS_PER_LOOKUP = 32


class Eligible:
    """An index's live rows, or those of them with the ids in `allow`.

    Where there is a finer copy, a search of them finds candidates, and names those by their row numbers.
    """

    def __init__(self, rows: StoredRows, table: IdTable, allow: ArrayLike | None) -> None:
        self._rows, self._ids = replace(rows, ids=None) if rows.finer else rows, table.ids
        self.all_ids = self._rows.ids
        self._mask = table.live if allow is None else _allowed_mask(table, allow)
        self.total = table.total if allow is None else int(np.count_nonzero(self._mask))
        self.everything = self.total == table.count

    @cached_property
    def bits(self) -> Buffer:
        packed = np.packbits(np.pad(self._mask, (0, -len(self._mask) % 32)), bitorder="little")
        return upload_table(self._rows.storage.device, packed)

    @cached_property
    def rows(self) -> StoredRows:
        return self._rows if self.everything else self._rows.only(self._mask, self._ids)

    def numbers_and_ids(self) -> tuple[Array, Array]:
        return np.flatnonzero(self._mask), self._ids[self._mask]


def _allowed_mask(table: IdTable, allow: ArrayLike) -> Array:
    """Mark the live rows whose ids are in `allow`. Unknown ids are ignored."""
    # A user's mask may cover the live rows, the removed ones too, or every id so far.
    wanted = allowed_ids(allow, (table.total, table.count, table.next_id))
    if wanted.size * _ROWS_PER_LOOKUP > table.count:
        return np.asarray(table.live & np.isin(table.ids, wanted))
    rows, mask = table.find(wanted), np.zeros(table.count, bool)
    mask[rows[rows >= 0]] = True
    return mask
