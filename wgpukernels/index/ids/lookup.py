"""Finding rows by an int64 key, in a table that grows at a cost that follows the keys added."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime.host import Array, in_parallel

# A binary search takes about as long as copying this much.
_SEARCH_BYTES = 64


def is_among(keys: Array, ascending: Array) -> Array:
    """Tell which keys are in an ascending array. `np.isin` would be slow for widely spread values."""
    if not len(ascending):
        return np.zeros(len(keys), bool)
    return np.asarray(ascending[_places(keys, ascending)] == keys)


def _places(keys: Array, ascending: Array) -> Array:
    """Give each key's place in an ascending array. A key that is not there gets some valid place."""
    places = np.empty(len(keys), np.int64)

    def search(some: slice) -> None:
        places[some] = ascending[:-1].searchsorted(keys[some])

    in_parallel(search, len(keys), _SEARCH_BYTES * len(keys))
    return places


class _Run(NamedTuple):
    """Ascending keys, each with a row."""

    keys: Array
    rows: Array

    @classmethod
    def sorted(cls, keys: Array, rows: Array) -> "_Run":
        # NumPy's stable sort is slow on scattered keys, so a faster sort orders their high bits first.
        low = (1 << len(keys).bit_length()) - 1
        order = np.sort(keys & ~low | np.arange(len(keys))) & low
        keys = keys[order]
        settled = np.argsort(keys, kind="stable")
        return cls(keys[settled], rows[order[settled]])

    def last_of_each(self) -> "_Run":
        last = np.append(self.keys[1:] != self.keys[:-1], True)
        return self if last.all() else _Run(self.keys[last], self.rows[last])


@dataclass(frozen=True)
class Lookup:
    """Maps each key to the last row that was given it. Extending it gives a new table."""

    # Sorted runs, oldest first. Each is over twice as long as the next, so there are few.
    _runs: tuple[_Run, ...] = ()

    def find(self, keys: Array) -> Array:
        """Give each key's row, or -1."""
        rows = np.full(len(keys), -1)
        for run in self._runs:
            places = run.keys[:-1].searchsorted(keys)
            rows = np.where(run.keys[places] == keys, run.rows[places], rows)
        return rows

    def rows_with(self, keys: Array) -> Array:
        """Give the rows of some ascending keys, in any order, and perhaps earlier rows that had them."""
        found = [np.empty(0, np.int64)]
        for run in self._runs if len(keys) else ():
            if len(run.keys) <= len(keys):
                found.append(run.rows[is_among(run.keys, keys)])
            else:
                places = _places(keys, run.keys)
                found.append(run.rows[places[run.keys[places] == keys]])
        return np.concatenate(found)

    def moved(self, move: Callable[[Array], Array]) -> "Lookup":
        return Lookup(tuple(_Run(*map(move, run)) for run in self._runs))

    def rekeyed(self, keys: Array) -> "Lookup":
        """Give the same rows new keys, from an array with one for every row."""
        rows = np.sort(np.concatenate([np.empty(0, np.int64), *(run.rows for run in self._runs)]))
        return Lookup().extended(keys[rows], rows)[0]

    def extended(self, keys: Array, rows: Array) -> tuple["Lookup", Array]:
        """Give the table with these later rows, and for each of them the row that had its key, or -1."""
        earlier = np.full(len(keys), -1)
        if not len(keys):
            return self, earlier
        keys, places = _Run.sorted(keys, np.arange(len(keys)))
        run, runs = _Run(keys, rows[places]), list(self._runs)
        if runs:
            earlier[places] = self.find(keys)
        repeats = np.flatnonzero(keys[1:] == keys[:-1])
        earlier[places[repeats + 1]] = run.rows[repeats]
        run = run.last_of_each()
        while runs and len(runs[-1].keys) <= 2 * len(run.keys):
            run = _Run.sorted(*map(np.concatenate, zip(runs.pop(), run, strict=True))).last_of_each()
        return Lookup((*runs, run)), earlier
