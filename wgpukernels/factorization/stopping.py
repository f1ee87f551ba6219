"""When a fit has converged. A rule compares with its earlier looks."""

import math
from typing import Protocol

from ..reduction.fold import LARGEST_DIFFERENCE, Feed, reduce
from ..runtime.submit.launcher import Batch
from .blocks import Blocks
from .updates import Updates


class Rule(Protocol):
    period: int  # the iterations from one look to the next

    def is_met(self) -> bool: ...


class GradientRule:
    """scikit-learn's for coordinate descent: the projected gradient is `tol` times the first iteration's."""

    period = 1

    def __init__(self, updates: Updates, tol: float) -> None:
        self._updates, self._tol = updates, tol
        self._first: float | None = None

    def is_met(self) -> bool:
        violation = self._updates.violation()
        self._first = self._first or violation
        return violation <= self._tol * self._first


class LossRule:
    """scikit-learn's: the root of the loss fell by less than `tol` times its first value."""

    period = 10

    def __init__(self, updates: Updates, tol: float) -> None:
        self._updates = updates
        self._last = self._root_of_loss()
        self._least_gain = tol * self._last

    def _root_of_loss(self) -> float:
        return math.sqrt(self._updates.loss())

    def is_met(self) -> bool:
        before, self._last = self._last, self._root_of_loss()
        return before - self._last < self._least_gain or not self._last


class ChangeRule:
    """No value of a factor moved by as much as `tol`."""

    period = 10

    def __init__(self, batch: Batch, factor: Blocks, tol: float) -> None:
        self._batch, self._tol = batch, tol
        self._pairs = [[block.span, batch.scratch(block.span.words)] for block in factor.row_major.values()]
        self._feed = Feed.of(self._pairs)
        self._remember()

    def _remember(self) -> None:
        for current, last in self._pairs:
            self._batch.copy(current, last)

    def is_met(self) -> bool:
        change = reduce(self._batch, LARGEST_DIFFERENCE, self._feed)
        self._remember()
        return change < self._tol
