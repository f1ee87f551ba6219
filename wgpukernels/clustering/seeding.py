"""Starting centres. k-means++ is scikit-learn's greedy kind: each seed is the best of a few candidates."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..inputs.chunk import Chunk
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..runtime.submit.recording import Loop
from .dataset import unit_rows
from .dispatch import Data, trials_for

# Shared with wgsl/clustering/lib/seeding.wgsl.
_MOST_TRIALS = 16
_SEGMENT_ROWS = 512
# More would take wgsl/clustering/choose_seed.wgsl past `LOOP_BUDGET`.
_MOST_SEGMENTS = 1 << 19
_SEEDS_PER_SUBMISSION = 8
_LEAST_SAMPLED_PER_SEED = 16

Advance = Callable[[int], object]
# Gives each row's nearest of these centres, and its square distance.
Assign = Callable[[Chunk], tuple[Array, Array]]


def random_rows(data: Data, k: int, rng: np.random.Generator) -> Chunk:
    """Draw different rows, by their weights as far as enough have any."""

    def drawn(weights: Array | None) -> Array:
        if weights is None:
            numbers = rng.choice(data.count, k, replace=False)
        else:
            with np.errstate(divide="ignore", over="ignore"):
                numbers = np.argpartition(rng.exponential(size=len(weights)) / weights, k - 1)[:k]
        return data.rows_at(np.sort(numbers))

    values = drawn(data.weights)
    if data.cosine and not values.any(axis=1).all():  # a zero row has no direction
        directed = data.non_zero_rows()
        values = drawn(directed if data.weights is None else directed * data.weights)
        lengths = np.count_nonzero(values, axis=1)
        values = np.where(lengths[:, None], values, values[lengths.argmax()])
    return data.centres_of(unit_rows(values) if data.cosine else values)


def plus_plus(data: Data, k: int, rng: np.random.Generator, assign: Assign, advance: Advance) -> Chunk:
    """Each seed takes a pass over the rows, so rows that cannot stay on the device are sampled."""
    limits, count, trials = data.batch.device.limits, data.count, _trials(k)
    most = (min(limits.chunk_words // trials, _MOST_SEGMENTS) - len(data.parts)) * _SEGMENT_ROWS
    if data.is_kept and count <= most and data.room(count * trials) == count * trials:
        return _seeds(data, k, rng, advance)
    data.release()
    row_words = data.sampled_words + trials
    size = max(min(data.room(count * row_words) // row_words, most), k * _LEAST_SAMPLED_PER_SEED)
    weights = np.ones(count) if data.weights is None else data.weights
    labels, squares = assign(_seeds(_sample(data, weights, weights, size, rng), k, rng, lambda _: None))
    # A second sample favours the rows that those seeds are far from, and those of their small clusters.
    shares = weights, weights * squares, weights / np.bincount(labels, weights).clip(2.0**-1000)[labels]
    odds = np.sum([share / share.sum() for share in shares if share.any()], axis=0)
    centres = _seeds(_sample(data, weights, odds, size, rng), k, rng, advance)
    data.keep()
    return centres


def _trials(k: int) -> int:
    return min(2 + int(math.log(k)), _MOST_TRIALS)


def _sample(data: Data, weights: Array, odds: Array, size: int, rng: np.random.Generator) -> Data:
    numbers, draws = np.unique(rng.choice(len(odds), size, p=odds / odds.sum()), return_counts=True)
    standing_for = draws * weights[numbers] / odds[numbers]
    return data.subset(numbers, standing_for / standing_for.max())


def _seeds(data: Data, k: int, rng: np.random.Generator, advance: Advance) -> Chunk:
    batch, seeder = data.batch, _Seeder(data, k, int(rng.integers(2**32)))
    seeder.round(batch, is_first=True)
    rounds = Loop(batch, partial(seeder.round, is_first=False))
    for number in range(k):
        rounds.turn()
        if number % _SEEDS_PER_SUBMISSION == 0:
            batch.submit()
        advance(1)
    batch.submit()
    return seeder.centres


class _Seeder:
    """The host side of `wgsl/clustering/potentials.wgsl`, `choose_seed.wgsl` and `draw_candidates.wgsl`."""

    def __init__(self, data: Data, k: int, seed: int) -> None:
        self._data, self._trials, batch = data, _trials(k), data.batch
        self.centres, self._candidates = data.empty_centres(k), data.empty_centres(self._trials)
        self._scorer = trials_for(data, self._trials)
        self._portions, segments = [], 0
        for portion in data.portions():
            self._portions.append((portion, batch.scratch(self._trials * len(portion.rows)).buffer, segments))
            segments += ceil_div(len(portion.rows), _SEGMENT_ROWS)
        self._distances = batch.scratch(self._trials * max(map(len, data.parts))).buffer
        self._sums = batch.scratch(self._trials * segments).buffer
        batch.clear(state := batch.scratch(2 + _MOST_TRIALS))
        self._state = state.buffer
        self._params = {**data.params, "seed": seed, "trials": self._trials, "segments": segments}

    def round(self, batch: Batch, *, is_first: bool) -> None:
        """Make a seed of one candidate, unless there are none yet, and draw the next ones."""
        data, trials = self._data, self._trials
        scored = data.portions() if is_first else self._scorer.write(batch, self._candidates, self._distances)
        for _, (portion, potentials, first_segment) in zip(scored, self._portions, strict=True):
            rows = len(portion.rows)
            batch.launch(
                kernel("clustering/potentials", cosine=data.cosine),
                {
                    **portion.weight_buffers,
                    "distances": self._distances,
                    "potentials": potentials,
                    "sums": self._sums,
                    "seeding": self._state,
                },
                groups=ceil_div(rows, _SEGMENT_ROWS),
                group_terms=_SEGMENT_ROWS * trials * VALUE_TERMS,
                params={
                    **self._params,
                    "rows": rows,
                    "first_segment": first_segment,
                    "is_first": int(is_first),
                },
            )
        shared = {"candidates": self._candidates.buffer, "seeding": self._state}
        batch.launch(
            kernel("clustering/choose_seed"),
            {**shared, "sums": self._sums, "centres": self.centres.buffer},
            groups=trials,
            params={**self._params, "stride": data.stride},
        )
        for portion, potentials, first_segment in self._portions:
            batch.launch(
                kernel("clustering/draw_candidates", reading=portion.reading),
                {**portion.buffers, **shared, "potentials": potentials},
                groups=trials,
                params={**portion.params, **self._params, "first_segment": first_segment},
            )
