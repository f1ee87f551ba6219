"""Choosing the axes of a quantized index, so that its recall does not depend on the order of its rows.

An axis is the mean direction of many rows, and a row's error is in proportion to its *rest*: what is left of
it beside the nearest axis. An index starts with one axis, and gains another when later rows point elsewhere:
at once if they jump far away, after a short run of rows that lie close together, and after a window of rows
if they drift.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.host import Array

MOST_AXES = 8  # wgsl/lib/row_stats.wgsl has three bits for the number
# Fewer rows than this say too little about those to come, so the axis is fitted again at each addition.
FIRST_ROWS = 64
WINDOW_ROWS = 256
_ROUGH_WINDOW_ROWS = 32  # after an axis that came from only a few rows
# Rows have jumped if this share of them have squared rests of so many times the usual.
_JUMPED_SHARE, _JUMP = 1 / 8, 4
_LEAST_USUAL_ROWS = 16
# An axis must shrink squared rests by this factor. It doubles as axes get scarce, so that a long drift does
# not use them all at its start.
_LEAST_GAIN, _CHEAP_AXES = 1.3, 3
# A few rows are weak evidence, so a run must gain more. It is shorter in a small index.
RUN_ROWS, _SHORT_RUN_ROWS, _SMALL_INDEX_ROWS, _LEAST_GAIN_OF_A_RUN = 16, 4, 1024, 8
_NEGLIGIBLE_SHARE = 1e-7  # of a rest: the last rows are float32


class Sample(NamedTuple):
    """A sample of the rows that are being added, without any that are zero or not finite."""

    units: Array  # float64
    squares: Array  # their squared norms, as the index compares them
    weight: float  # the rows that each one stands for

    @classmethod
    def of(cls, rows: Array, total: int, *, by_direction: bool) -> "Sample":
        wide = rows.astype(np.float64)
        squares = np.einsum("ij,ij->i", wide, wide)
        if not (usable := (squares > 0) & (squares < np.inf)).all():
            wide, squares = wide[usable], squares[usable]
        wide /= np.sqrt(squares)[:, None]
        return cls(wide, np.ones(len(wide)) if by_direction else squares, total / len(rows))


class Trend(NamedTuple):
    """Sums over the rows that came since the axes were last judged."""

    directions: Array  # float64 (dim,): of the unit rows
    rows: float = 0
    shares: float = 0  # of each row's squared norm that is in its rest
    squares: float = 0  # of the rests
    usual_square: float = math.inf  # the mean squared rest of the rows before them


class History(NamedTuple):
    """What a quantized index remembers of its rows, in order to choose its axes."""

    first_rows: Array  # float32: exactly as they came, if they came while there were under `FIRST_ROWS`
    last_rows: Array  # float32: up to `RUN_ROWS` of those since the last axis, as unit rows
    trend: Trend
    axes_in_use: int = 1

    @classmethod
    def empty(cls, dim: int) -> "History":
        return cls(np.empty((0, dim), np.float32), np.empty((0, dim), np.float32), Trend(np.zeros(dim)))

    def first_among(self, numbers: Array) -> Array:
        """Give those of the `first_rows` that have one of these ascending numbers."""
        return np.asarray(self.first_rows[numbers[numbers < len(self.first_rows)]])

    def restarted(self, sample: Sample, axes: Array, axes_in_use: int) -> "History":
        """Start again with new axes, which `sample` gave."""
        squares = _rest_shares(sample.units, axes) * sample.squares
        # A few rows do not show what is usual. After nothing but zeros, any row is a jump.
        usual = math.inf if 0 < len(squares) < _LEAST_USUAL_ROWS else squares.sum() / max(len(squares), 1)
        trend = Trend(np.zeros(axes.shape[1]), usual_square=usual)
        return History(self.first_rows, self.last_rows[:0], trend, axes_in_use)

    def following(self, sample: Sample, axes: Array, stored: int) -> tuple["History", Array | None]:
        """Take in new rows, after so many `stored` ones. Also give a further axis, if they need one."""
        old, in_use, (units, _, weight) = self.trend, self.axes_in_use, sample
        shares = _rest_shares(units, axes)
        squares = shares * sample.squares
        trend = Trend(
            old.directions + weight * units.sum(axis=0),
            old.rows + weight * len(units),
            old.shares + weight * shares.sum(),
            old.squares + weight * squares.sum(),
            old.usual_square,
        )
        last_rows = np.concatenate([self.last_rows, units[-RUN_ROWS:].astype(np.float32)])[-RUN_ROWS:]

        # Each is the mean of some unit rows, the share of their rests now, and the gain that they need.
        candidates = []
        is_far = squares > _JUMP * old.usual_square
        if np.count_nonzero(is_far) >= max(_JUMPED_SHARE * len(units), 1):
            candidates.append((units[is_far].mean(axis=0), shares[is_far].mean(), _LEAST_GAIN))
        if len(last_rows) >= (least_run := _SHORT_RUN_ROWS if stored < _SMALL_INDEX_ROWS else RUN_ROWS):
            run = units if len(units) >= least_run else last_rows[-least_run:].astype(np.float64)
            candidates.append((run.mean(axis=0), _rest_shares(run, axes).min(), _LEAST_GAIN_OF_A_RUN))
        is_rough = in_use > 1 and math.isinf(old.usual_square)
        if trend.rows >= (_ROUGH_WINDOW_ROWS if is_rough else WINDOW_ROWS):
            candidates.append((trend.directions / trend.rows, trend.shares / trend.rows, _LEAST_GAIN))
            trend = Trend(np.zeros(axes.shape[1]), usual_square=trend.squares / trend.rows)

        history = History(self.first_rows, last_rows, trend, in_use)
        scarcity = 2 ** max(in_use - _CHEAP_AXES, 0)
        for mean, share, least_gain in candidates if in_use < MOST_AXES else ():
            if share > least_gain * scarcity * max(1 - mean @ mean, _NEGLIGIBLE_SHARE):
                return history, as_axis(mean)
        return history, None


def as_axis(direction: Array) -> Array:
    return np.asarray(direction / (np.linalg.norm(direction) or 1), np.float32)


def _rest_shares(units: Array, axes: Array) -> Array:
    """Give the share of each unit row's squared norm that lies beside the nearest axis."""
    wide = axes.astype(np.float64)  # their norms in float32 would hide a small rest
    axis_squares = np.maximum(np.einsum("kj,kj->k", wide, wide), 0.5)
    squares = np.square(np.einsum("ij,kj->ik", units, wide)) / axis_squares
    return np.asarray(np.maximum(1 - squares.max(axis=1), 0))
