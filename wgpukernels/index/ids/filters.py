"""`Filter`, and reading a search's `allow` and `exclude`."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.ids import filter_ids, per_query
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.limits import power_of_two
from . import bitsets
from .lookup import is_among
from .table import IdTable

# Up to this many excluded ids are dropped from a search for as many more hits. Queries that differ only in
# those then share their work.
MOST_DROPPED = 64
_NO_IDS = np.empty(0, np.int64)


class _Matches(NamedTuple):
    """Which of the first `rows` rows have a filter's ids. It may also mark some removed rows."""

    numbering: object
    rows: int
    bits: Array


class Filter:
    """The ids that a search may return, prepared by `index.filter`. It also covers rows that are added later.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> index = wk.FlatIndex(2)
    >>> ids = index.add([[0, 0], [3, 4], [9, 9]])
    >>> in_stock = index.filter([1, 2])
    >>> index.search([0, 0], 1, allow=in_stock).ids.tolist()
    [1]
    """

    def __init__(self, _owner: object, _ids: Array, _inverted: bool) -> None:
        self._owner = _owner
        self._ids = _ids  # distinct and ascending
        self._inverted = _inverted  # it passes every id but those
        self._matches: _Matches | None = None
        self._is_prepared = False  # so it is likely to be used again

    def __repr__(self) -> str:
        return f"Filter({'all but ' * self._inverted}{len(self._ids):,} ids)"

    def __reduce__(self) -> Any:
        raise TypeError("a Filter belongs to one index in one process; pickle its ids instead")

    def _without(self, other: "Filter") -> "Filter":
        """Give the filter of the ids that pass this one and not `other`."""
        if self._inverted and not other._inverted:
            return Filter(self._owner, _distinct(np.concatenate([self._ids, other._ids])), True)
        kept, tested = (other, self) if self._inverted else (self, other)
        shared = is_among(kept._ids, tested._ids)
        return Filter(self._owner, kept._ids[shared == (other._inverted and not self._inverted)], False)

    def _passed(self, table: IdTable) -> Array:
        """Give the live rows that pass, as bits. Only rows that are new since the last call are matched."""
        known = self._matches
        if known and known.numbering is table.numbering and 0 <= table.count - known.rows <= len(self._ids):
            new = known.rows + np.flatnonzero(is_among(table.ids[known.rows :], self._ids))
            bits = bitsets.extended(known.bits, new, table.count)
        else:
            bits = bitsets.of_rows(table.lookup.rows_with(self._ids), table.count)
        self._matches = _Matches(table.numbering, table.count, bits)
        return np.asarray(table.live_bits & (~bits if self._inverted else bits))


Ids: TypeAlias = ArrayLike | Set[int] | Filter | None
# One for all the queries, or one for each.
Filters: TypeAlias = Ids | Sequence[Ids]


def are_prepared(allow: Filter | None, exclude: Filter | None) -> bool:
    """Tell whether a search's filters, if it has any, came from `index.filter`, and so may be used again."""
    return (not allow or allow._is_prepared) and (not exclude or exclude._is_prepared)


def _distinct(ids: Array) -> Array:
    """Sort ids, and drop repeats and negative ones. `np.unique` is slower for scattered values."""
    ordered = np.sort(ids[ids >= 0])
    is_new = ordered[1:] != ordered[:-1]
    return ordered if is_new.all() else np.concatenate([ordered[:1], ordered[1:][is_new]])


class QueryGroup(NamedTuple):
    """Queries with the same eligible rows."""

    queries: Array
    allow: Filter | None
    exclude: Filter | None
    dropped: Array  # ids to take out of the hits, padded with -1: a row for each query, or one for all


class FilterReader(NamedTuple):
    """Reads the filters that are given to one index."""

    owner: object
    table: IdTable

    def one(self, name: str, value: Any) -> Filter | None:
        if value is not None and not isinstance(value, Filter):
            return Filter(self.owner, _distinct(filter_ids(name, value, self.table.mask_lengths)), False)
        if value and value._owner is not self.owner:
            raise ValueError(f"{name} is a Filter of another index; make one with this index's `filter`")
        return value

    def prepared(self, allow: Ids, exclude: Ids) -> Filter:
        allowed = self.one("allow", allow) or Filter(self.owner, _NO_IDS, True)
        prepared = allowed._without(self.one("exclude", exclude) or Filter(self.owner, _NO_IDS, False))
        prepared._is_prepared = True
        return prepared

    def groups(self, count: int, allow: Filters, exclude: Filters) -> QueryGroup | Iterator[QueryGroup]:
        """Group a call's queries by their filters.

        Several groups come one at a time, so that each one's memory is freed before the next is searched.
        """
        allowed, excluded = self._each("allow", allow, count), self._each("exclude", exclude, count)
        if len(allowed) == len(excluded) == 1:
            kept, dropped = _split(excluded[0])
            return QueryGroup(np.arange(count), allowed[0], kept, dropped[None])
        members: dict[tuple[Filter | None, Filter | None, int], list[tuple[int, Array]]] = {}
        for query in range(count):
            kept, dropped = _split(excluded[query % len(excluded)])
            key = allowed[query % len(allowed)], kept, len(dropped)
            members.setdefault(key, []).append((query, dropped))

        def next_group() -> QueryGroup:
            (allow, exclude, _), entries = members.popitem()
            queries, dropped = map(np.array, zip(*entries, strict=True))
            return QueryGroup(queries, allow, exclude, dropped)

        return next_group() if len(members) == 1 else (next_group() for _ in range(len(members)))

    def _each(self, name: str, value: Filters, count: int) -> list[Filter | None]:
        """Give one filter, or one for each query. Entries that are one object give one filter."""
        if value is None or isinstance(value, Filter) or (entries := per_query(name, value, count)) is None:
            return [self.one(name, value)]
        read: dict[int, Filter | None] = {}
        for query, entry in enumerate(entries):
            if id(entry) not in read:
                read[id(entry)] = self.one(f"{name}[{query}]", entry)
        return [read[id(entry)] for entry in entries]


def _split(exclude: Filter | None) -> tuple[Filter | None, Array]:
    """Decide how to exclude ids: by a filter, or if few, by a padded list to drop from the hits."""
    if not exclude or exclude._inverted or len(exclude._ids) > MOST_DROPPED:
        return exclude, _NO_IDS
    ids = exclude._ids
    dropped = np.full(power_of_two(len(ids)) if len(ids) else 0, -1, np.int64)
    dropped[: len(ids)] = ids
    return None, dropped


def are_dropped(ids: Array, columns: Iterable[Array]) -> Array:
    """Mark the ids that their query drops. Each of `columns` has one dropped id for each query."""
    marked = np.zeros(ids.shape, bool)
    for column in columns:
        marked |= ids == column
    return np.asarray(marked & (ids >= 0))


def without_ids(hits: Neighbors, dropped: Array) -> Neighbors:
    """Take each query's `dropped` ids out of its hits. The search asked for that many more than k."""
    if not (spare := dropped.shape[1]):
        return hits
    distances, ids = map(np.asarray, hits)
    marked = are_dropped(ids, dropped.T[:, :, None])
    places = np.arange(len(ids))[:, None], marked.argsort(axis=1, kind="stable")[:, :-spare]
    return Neighbors(distances[places], ids[places])
