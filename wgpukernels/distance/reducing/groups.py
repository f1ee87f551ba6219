"""Which group each column belongs to."""

from typing import NamedTuple

import numpy as np

from ...runtime.host import Array
from ...runtime.limits import Limits


def most_groups(limits: Limits) -> int:
    """Give how many groups there is room for. One row's totals must fit a binding."""
    return limits.page_words // 4


class Runs(NamedTuple):
    """Some columns, sorted by group. Each group that has any of them is one run."""

    labels: Array
    starts: Array  # of each run in that order, and then the end of the last
    order: Array | None  # the columns' numbers, counted from the first; None if they are sorted already


class Groups:
    """Groups of the given `sizes`, with each column's `labels`. With none, the groups lie end to end."""

    def __init__(self, sizes: Array, labels: Array | None = None) -> None:
        self.sizes, self.count, self._labels = sizes, len(sizes), labels
        if labels is None:
            self._filled = np.arange(self.count) if sizes.all() else np.flatnonzero(sizes)
            self._starts = np.append(
                0, np.cumsum(sizes if len(self._filled) == self.count else sizes[self._filled])
            )

    @classmethod
    def labelled(cls, labels: Array) -> "Groups":
        sizes = np.bincount(labels)
        # NumPy sorts narrow integers in linear time.
        return cls(sizes, labels.astype(np.min_scalar_type(len(sizes))))

    def runs_in(self, columns: range) -> Runs:
        if self._labels is None:
            first = self._starts.searchsorted(columns.start, "right") - 1
            end = self._starts.searchsorted(columns.stop)
            starts = self._starts[first : end + 1] - columns.start
            starts[0], starts[-1] = 0, len(columns)
            return Runs(self._filled[first:end], starts, None)
        labels = self._labels[columns.start : columns.stop]
        order = labels.argsort(kind="stable")
        labels = labels[order]
        firsts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        return Runs(labels[firsts], np.append(firsts, len(columns)), order)
