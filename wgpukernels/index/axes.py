"""Choosing the axes of a quantized index, so that its recall does not depend on the order of its rows.

An axis is the mean direction of many rows, and a row's error is in proportion to its *rest*: what is left of
it beside the nearest axis. An index starts with one axis, and gains another when later rows point elsewhere:
at once if they jump away, and after a window of rows if they drift.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.host import Array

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
_NEGLIGIBLE_SHARE = 1e-12


class Trend(NamedTuple):
    """Sums over the rows that came since the axes were last judged."""

    directions: Array  # float64 (dim,): of the unit rows
    rows: float = 0
    shares: float = 0  # of each row's squared norm that is in its rest
    squares: float = 0  # of the rests
    usual_square: float = math.inf  # the mean squared rest of the rows before them

    @classmethod
    def after(cls, sample: Array, axes: Array) -> "Trend":
        """Start again, with the rests of `sample` as the usual ones."""
        squares = _rests(sample, axes)[1]
        usual = float(squares.mean()) if len(squares) >= _LEAST_USUAL_ROWS else math.inf
        return cls(np.zeros(axes.shape[1]), usual_square=usual)

    def following(self, sample: Array, axes: Array, in_use: int) -> tuple["Trend", Array | None]:
        """Take in a sample of new rows. Also give a further axis, if they need one."""
        shares, squares = _rests(sample, axes)
        is_far = squares > _JUMP * self.usual_square
        if is_far.any() and is_far.mean() >= _JUMPED_SHARE:
            axis = _better_axis(unit(sample[is_far]).mean(axis=0), shares[is_far].mean(), in_use)
            if axis is not None:
                return self, axis
        directions, rows = self.directions + unit(sample).sum(axis=0), self.rows + len(sample)
        trend = Trend(directions, rows, self.shares + shares.sum(), self.squares + squares.sum())
        is_rough = in_use > 1 and math.isinf(self.usual_square)
        if rows < (_ROUGH_WINDOW_ROWS if is_rough else WINDOW_ROWS):
            return trend._replace(usual_square=self.usual_square), None
        restarted = Trend(np.zeros_like(directions), usual_square=trend.squares / rows)
        return restarted, _better_axis(directions / rows, trend.shares / rows, in_use)


class History(NamedTuple):
    """What a quantized index remembers of its rows, in order to choose its axes."""

    first_rows: Array  # float32: exactly as they came, if they came while there were under `FIRST_ROWS`
    trend: Trend
    axes_in_use: int = 1

    @classmethod
    def empty(cls, dim: int) -> "History":
        return cls(np.empty((0, dim), np.float32), Trend(np.zeros(dim)))


def usable(sample: Array, *, by_direction: bool) -> Array:
    """Give the rows that have a direction, as the index compares them. Bad ones are refused later."""
    rows = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)].astype(np.float64)
    return unit(rows) if by_direction else rows


def mean_direction(sample: Array) -> Array:
    return unit(unit(sample).sum(axis=0)).astype(np.float32)


def unit(rows: Array) -> Array:
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows / np.where(norms > 0, norms, 1))


def _rests(sample: Array, axes: Array) -> tuple[Array, Array]:
    """Give each row's squared rest: as a share of its squared norm, and as it is."""
    norms = np.einsum("ij,ij->i", sample, sample)
    along = np.einsum("ij,kj->ik", sample, unit(axes.astype(np.float64)))
    squares = np.maximum(norms - np.square(along).max(axis=1), 0)
    return squares / norms, squares


def _better_axis(mean: Array, share: float, in_use: int) -> Array | None:
    """Give the direction of `mean`, that of some unit rows, if it would leave far less than their `share`."""
    left = max(1 - float(mean @ mean), _NEGLIGIBLE_SHARE)
    gains = in_use < MOST_AXES and share > left * _LEAST_GAIN * 2 ** max(in_use - _CHEAP_AXES, 0)
    return unit(mean).astype(np.float32) if gains else None
