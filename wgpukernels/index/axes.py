"""Choosing the axes of a quantized index, so that its recall does not depend on the order of its rows.

An axis is the mean direction of many rows, and a row's error is in proportion to its *rest*: what is left of
it beside the nearest axis. An index starts with one axis, and gains another when later rows point elsewhere:
at once if they jump far away, after a short run of rows that lie close together, and after a window of rows
if they drift.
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
# A few rows are weak evidence, so a run must gain more. It is shorter in a small index.
RUN_ROWS, _SHORT_RUN_ROWS, _SMALL_INDEX_ROWS, _LEAST_GAIN_OF_A_RUN = 16, 4, 1024, 8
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
        # After nothing but zeros, any row is a jump.
        usual = usual if len(squares) else 0.0
        return cls(np.zeros(axes.shape[1]), usual_square=usual)


class History(NamedTuple):
    """What a quantized index remembers of its rows, in order to choose its axes."""

    first_rows: Array  # float32: exactly as they came, if they came while there were under `FIRST_ROWS`
    last_rows: Array  # float32: up to `RUN_ROWS` of those since the last axis
    trend: Trend
    axes_in_use: int = 1

    @classmethod
    def empty(cls, dim: int) -> "History":
        return cls(np.empty((0, dim), np.float32), np.empty((0, dim), np.float32), Trend(np.zeros(dim)))

    def restarted(self, sample: Array, axes: Array, axes_in_use: int) -> "History":
        """Start again with new axes, which `sample` gave."""
        return History(self.first_rows, self.last_rows[:0], Trend.after(sample, axes), axes_in_use)

    def following(self, sample: Array, axes: Array, stored: int) -> tuple["History", Array | None]:
        """Take in a sample of new rows. Also give a further axis, if they need one."""
        old, in_use = self.trend, self.axes_in_use
        least_run = _SHORT_RUN_ROWS if stored < _SMALL_INDEX_ROWS else RUN_ROWS
        last_rows = np.vstack([self.last_rows, sample[-RUN_ROWS:]], dtype=np.float32, casting="same_kind")[
            -RUN_ROWS:
        ]
        shares, squares = _rests(sample, axes)
        is_far = squares > _JUMP * old.usual_square
        directions, rows = old.directions + unit(sample).sum(axis=0), old.rows + len(sample)
        trend = Trend(
            directions, rows, old.shares + shares.sum(), old.squares + squares.sum(), old.usual_square
        )

        candidates = []
        if is_far.any() and is_far.mean() >= _JUMPED_SHARE:
            candidates.append((unit(sample[is_far]).mean(axis=0), shares[is_far].mean(), _LEAST_GAIN))
        if len(last_rows) >= least_run:
            run = sample if len(sample) >= least_run else last_rows[-least_run:].astype(np.float64)
            candidates.append((unit(run).mean(axis=0), _rests(run, axes)[0].min(), _LEAST_GAIN_OF_A_RUN))
        is_rough = in_use > 1 and math.isinf(old.usual_square)
        if rows >= (_ROUGH_WINDOW_ROWS if is_rough else WINDOW_ROWS):
            candidates.append((directions / rows, trend.shares / rows, _LEAST_GAIN))
            trend = Trend(np.zeros_like(directions), usual_square=trend.squares / rows)

        history, scarcity = self._replace(last_rows=last_rows, trend=trend), 2 ** max(in_use - _CHEAP_AXES, 0)
        for mean, share, least_gain in candidates if in_use < MOST_AXES else ():
            if share > least_gain * scarcity * max(1 - mean @ mean, _NEGLIGIBLE_SHARE):
                return history, unit(mean).astype(np.float32)
        return history, None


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
