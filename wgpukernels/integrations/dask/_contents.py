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

    As with an `IdTable`, versions share the spare room at the end of `owners`: add only to the latest one.
    """

    shards: tuple[Shard, ...]
    table: IdTable  # its rows are in the order of insertion
    owners: Array  # the number of each row's shard

    @classmethod
    def of(cls, shards: Sequence[Shard], ids: Array, owners: Array, next_id: int = 0) -> Self:
        table = IdTable(next_id=next_id).extended(ids, replacing=False)
        return cls(tuple(shards), table, owners.astype(np.int32))

    def dealt(
        self, journal: Journal, settings: Settings, table: IdTable, blocks: Iterable[Array], workers: int
    ) -> Self:
        """Deal new rows to the smallest shards. `table` is this one, with their ids after the others."""
        shards, first = list(self.shards), self.table.count
        owners = self.owners if table.count <= len(self.owners) else np.resize(self.owners, 2 * table.count)
        share = math.ceil((table.count - first) / (_PIECES_PER_SHARD * max(len(shards), workers)))
        for block in blocks:
            step = min(max(share, _LEAST_PIECE_ROWS), rows_in_piece(block))
            for rows in (block[start : start + step] for start in range(0, len(block), step)):
                if len(shards) < workers and min(shard.rows for shard in shards) >= _LEAST_SPREAD_ROWS:
                    shards.append(Shard.of_block(journal, settings))
                number = min(range(len(shards)), key=lambda number: shards[number].rows)
                places = slice(first, first := first + len(rows))
                given = range(places.start - self.table.count, places.stop - self.table.count)
                # A worker would refuse these too, but other shards would then have to be made again.
                with counting_from(x=given):
                    refuse_non_finite("x", rows)
                add = partial(_replica.added, rows=rows, ids=table.ids[places], given=given)
                shards[number], owners[places] = shards[number].then(journal, [add], len(rows)), number
        if first != table.count:
            raise ValueError("the blocks of x do not have the numbers of rows that x.chunks gives")
        return replace(self, shards=tuple(shards), table=table, owners=owners)

    def without(self, journal: Journal, table: IdTable, rows: Array) -> Self:
        """Take some distinct rows off their shards. `table` is this one, in which they are no longer live."""
        shards, owners = list(self.shards), self.owners[rows]
        # A shard has already dropped a row that it was itself given the replacement for.
        successors = table.find(table.ids[rows])
        lingers = (successors < 0) | (self.owners[successors] != owners)
        for number in np.unique(owners):
            ids = np.unique(table.ids[rows[(owners == number) & lingers]])
            steps = [partial(_replica.removed, ids=piece) for piece in _pieces(ids)]
            shards[number] = shards[number].then(journal, steps, -int(np.count_nonzero(owners == number)))
        if table.count <= 2 * table.total:
            return replace(self, shards=tuple(shards), table=table)
        live = np.flatnonzero(table.live)
        return self.of(shards, table.ids[live], self.owners[live], table.next_id)


def _pieces(ids: Array) -> list[Array]:
    step = rows_in_piece(ids[:, None])
    return [ids[start : start + step] for start in range(0, len(ids), step)]
