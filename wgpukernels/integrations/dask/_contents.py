"""What a sharded index holds at one moment: its shards, and which of them has each id."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ...index.ids.table import IdTable
from ...inputs.arrays import refuse_non_finite
from . import _replica
from ._arrays import Array, counting_from, rows_in_piece
from ._journal import Journal
from ._settings import Settings
from ._shard import Shard

# An addition is dealt out in about this many pieces a shard, which is how nearly it evens them out.
_PIECES_PER_SHARD, _LEAST_PIECE_ROWS = 4, 64
# Once every shard has this many rows, a worker that has none gets one.
_LEAST_SPREAD_ROWS = 1000


@dataclass(frozen=True)
class Contents:
    """A change builds new contents, so one that fails leaves nothing behind.

    A shard knows a row by its *serial*, a number that rises in the order of insertion, and not by its id. So
    a row and its replacement can lie in one shard until the change is certain.

    As with an `IdTable`, versions share their arrays' spare room: add only to the latest one.
    """

    shards: tuple[Shard, ...]
    table: IdTable  # its rows are in the order of insertion
    owners: Array  # the number of each row's shard
    serials: Array  # of each row

    @classmethod
    def of(cls, shards: Sequence[Shard], ids: Array, owners: Array, serials: Array, next_id: int = 0) -> Self:
        table = IdTable(next_id=next_id).extended(ids, replacing=False)
        return cls(tuple(shards), table, owners.astype(np.int32), serials)

    @property
    def next_serial(self) -> int:
        return int(self.serials[self.table.count - 1]) + 1 if self.table.count else 0

    def serials_of(self, ids: Array) -> Array:
        """Give the serials of those ids that the index has, with no repeats."""
        rows = self.table.find(ids)
        return np.asarray(self.serials[np.unique(rows[rows >= 0])])

    def ids_of(self, serials: Array) -> Array:
        """Give the id for each serial. The padding of a search, -1, stays."""
        ids, found = serials.copy(), serials >= 0
        ids[found] = self.table.ids[np.searchsorted(self.serials[: self.table.count], serials[found])]
        return ids

    def dealt(
        self, journal: Journal, settings: Settings, table: IdTable, blocks: Iterable[Array], workers: int
    ) -> Self:
        """Deal new rows to the smallest shards. `table` is this one, with their ids after the others."""
        shards, first = list(self.shards), self.table.count
        owners, serials = (_with_room(each, table.count) for each in (self.owners, self.serials))
        serials[first : table.count] = self.next_serial + np.arange(table.count - first)
        share = math.ceil((table.count - first) / (_PIECES_PER_SHARD * max(len(shards), workers)))
        for block in blocks:
            step = min(max(share, _LEAST_PIECE_ROWS), rows_in_piece(block))
            for rows in (block[start : start + step] for start in range(0, len(block), step)):
                if len(shards) < workers and min(shard.rows for shard in shards) >= _LEAST_SPREAD_ROWS:
                    shards.append(Shard.of_block(journal, settings))
                number = min(range(len(shards)), key=lambda number: shards[number].rows)
                places = slice(first, first := first + len(rows))
                given = range(places.start - self.table.count, places.stop - self.table.count)
                # A worker would refuse these too, but only after other shards had done their work.
                with counting_from(x=given):
                    refuse_non_finite("x", rows)
                add = partial(_replica.added, rows=rows, serials=serials[places], given=given)
                shards[number], owners[places] = shards[number].then(journal, [add], len(rows)), number
        if first != table.count:
            raise ValueError("the blocks of x do not have the numbers of rows that x.chunks gives")
        return replace(self, shards=tuple(shards), table=table, owners=owners, serials=serials)

    def undoing(self, journal: Journal, added: "Contents") -> Self:
        """Give these same contents, for replicas that may have taken any of the rows that were `added`."""
        pairs = zip(self.shards, added.shards, strict=False)  # a new shard is simply dropped
        return replace(self, shards=tuple(old.undoing(journal, new, self.next_serial) for old, new in pairs))

    def without(self, journal: Journal, table: IdTable, rows: Array) -> Self:
        """Take some distinct rows off their shards. `table` is this one, in which they are no longer live."""
        shards, owners = list(self.shards), self.owners[rows]
        for number in np.unique(owners):
            serials = self.serials[rows[owners == number]]
            steps = [partial(_replica.removed, serials=piece) for piece in _pieces(serials)]
            shards[number] = shards[number].then(journal, steps, -len(serials))
        if table.count <= 2 * table.total:
            return replace(self, shards=tuple(shards), table=table)
        live = np.flatnonzero(table.live)
        return self.of(shards, table.ids[live], self.owners[live], self.serials[live], table.next_id)


def replaced_rows(old: IdTable, extended: IdTable) -> Array:
    """Give the rows that an addition replaces: old ones, and any of its own whose id comes again."""
    new = np.arange(old.count, extended.count)
    ids = extended.ids[new]
    earlier = old.find(ids)
    return np.union1d(earlier[earlier >= 0], new[extended.find(ids) != new])


def _with_room(array: Array, count: int) -> Array:
    return array if count <= len(array) else np.resize(array, 2 * count)


def _pieces(serials: Array) -> list[Array]:
    step = rows_in_piece(serials[:, None])
    return [serials[start : start + step] for start in range(0, len(serials), step)]
