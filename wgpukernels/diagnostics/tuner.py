"""Searching for a device's best `Tuning`, a few fields at a time."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from ..runtime.device import Device
from ..runtime.errors import DeviceError, DeviceLostError
from ..runtime.tuning.defaults import ROUND_TRIP_FIELDS
from ..runtime.tuning.table import Tuning
from .workloads import Workload, Workloads, round_trip_workload

Fields = dict[str, Any]

_NEVER = 1 << 62
# A smaller gain may be noise.
_LEAST_GAIN = 1.05
_CLEAR_GAIN = 1.2
_WORKLOAD_SECONDS = 0.05
# An idle card runs at a fraction of its clock, and takes about half of this to speed up.
_TIMING_SECONDS = 0.3
# What the tile loop does in one round trip on the H100, for which the default crossovers were measured.
_H100_ROUND_TRIP_TERMS = 1 << 32


def _tiles(side: int, heavy: tuple[int, int], *lights: tuple[int, int]) -> list[Fields]:
    shared = {"tile_height": side, "tile_width": side, "heavy_threads": heavy}
    return [{**shared, "light_threads": light} for light in lights]


def _each(names: str, *choices: Any) -> list[Fields]:
    """A choice has a value for each name."""
    keys = names.split()
    return [dict(zip(keys, each if len(keys) > 1 else [each], strict=True)) for each in choices]


class Stage(NamedTuple):
    """Groups of candidates for one workload. Each group starts from the winner of the one before."""

    workload: Callable[[Workloads], Workload]
    groups: Sequence[list[Fields]]
    needs_units: bool = False  # it is skipped on a device with no matrix units

    @property
    def reference(self) -> Fields:
        """The H100's values of all its fields, some of which gain only together."""
        return {name: getattr(Tuning, name) for group in self.groups for name in group[0]}

    @property
    def trials(self) -> list[list[Fields]]:
        return [
            [self.reference],
            *([each for each in group if each != self.reference] for group in self.groups),
        ]


# Tiles are square, as Euclidean `cdist` by products needs.
STAGES = (
    Stage(
        lambda sized: sized.matrix("cosine").fixing(float_units=False),
        [
            _tiles(64, (16, 16), (8, 8), (4, 8), (8, 16), (16, 16)) + _tiles(32, (8, 8), (4, 8), (8, 8)),
            _each("unrolled unroll_dim", (True, 256), (True, _NEVER), (False, 256)),
        ],
    ),
    Stage(
        # Matrix units would hide what plain int8 products gain.
        lambda sized: sized.search("knn, many queries").fixing(matrix_units=False),
        [_each("int8_prefilter int8_rows_per_group", (False, 1500), (True, 1500), (True, 400))],
    ),
    Stage(
        # Otherwise a slow device's small workload would not take the int8 pass.
        lambda sized: sized.search("knn, matrix units").fixing(int8_terms=0, int8_rows_per_group=400),
        [_each("matrix_units", True, False)],
        needs_units=True,
    ),
    Stage(
        lambda sized: sized.search("knn, 1 to 8 queries", 1, 4, 8),
        [
            [
                # With too low a crossover, they would not take the streaming loop.
                {**each, "few_queries": 32, "few_queries_long": 64}
                for each in _each("stream_threads stream_queries", (64, 8), (32, 8), (64, 4), (128, 4))
            ]
        ],
    ),
    Stage(
        lambda sized: sized.search("knn, 12 to 48 queries", 12, 24, 48),
        [_each("few_queries few_queries_long", (32, 64), (16, 32), (8, 16), (64, 128))],
    ),
    Stage(lambda sized: sized.matrix("euclidean"), [_each("expansion_dim", 256, _NEVER)]),
    Stage(lambda sized: sized.matrix("canberra", 8), [_each("heavy_threads", (16, 16), (8, 16), (8, 8))]),
    Stage(
        lambda sized: (
            sized.matrix("cosine")
            ._replace(name="cdist, matrix units")
            .fixing(expansion_terms=0, expansion_rows=0)
        ),
        [_each("float_units", True, False)],
        needs_units=True,
    ),
    Stage(
        Workloads.selection,
        [_each("selection_groups selection_segment", (1024, 4096), (128, 16_384), (4096, 2048))],
    ),
    Stage(
        Workloads.graph_search,
        [
            _each("walk_threads walk_team", (64, 8), (32, 8), (64, 4), (32, 4)),
            _each("walk_visited_short walk_visited_long", (512, 1024), (256, 512), (1024, 1024)),
            _each("walk_unroll", 8, 4),
        ],
    ),
)
CANDIDATES = sum(len(group) for stage in STAGES for group in stage.trials)


class WrongAnswerError(DeviceError):
    pass


class Tuner:
    def __init__(self, device: Device, start: Tuning) -> None:
        self._device = device
        self._compiles_slowly = device.compiles_slowly
        self.best = start
        self.workloads: list[Workload] = []
        self.rejected: list[str] = []

    def run(self, seconds: float, advance: Callable[[], object]) -> None:
        """Once `seconds` are over, the stages that are left keep their fields."""
        deadline = time.monotonic() + seconds
        sized = self._sized()
        for stage in STAGES:
            applies = not stage.needs_units or bool(self._device.limits.matrix_shapes)
            if applies and time.monotonic() < deadline:
                with self._using(self.best):
                    self.workloads.append(stage.workload(sized))
                best_seconds = self.time(self.workloads[-1], self.best)
            for group in stage.trials:
                start = self.best
                for fields in group:
                    if applies and time.monotonic() < deadline:
                        # Where nothing tells them apart, the values that were measured on many workloads win.
                        favoured = fields == stage.reference and not self._compiles_slowly
                        best_seconds = self._try(start, fields, best_seconds, 1 if favoured else _LEAST_GAIN)
                    advance()
            if stage is STAGES[0]:
                sized = self._sized()

    def _sized(self) -> Workloads:
        """Measure the tile loop, scale the crossovers to it, and give workloads that suit it."""
        limits = self._device.limits
        terms = float(limits.first_terms)
        for _ in range(3):
            workload = Workloads(terms, limits).matrix("cosine").fixing(float_units=False)
            rate = workload.terms / self.time(workload, self.best)
            terms, before = rate * _WORKLOAD_SECONDS, terms
            if terms < 2 * before:
                break
        round_trip = self.time(round_trip_workload(), self.best)
        scale = 2.0 ** min(round(math.log2(rate * round_trip / _H100_ROUND_TRIP_TERMS)), 0)
        scaled: Fields = {name: int(getattr(Tuning, name) * scale) for name in ROUND_TRIP_FIELDS}
        self.best = replace(self.best, **scaled)
        return Workloads(terms, limits)

    def _try(self, start: Tuning, fields: Fields, best_seconds: float, least_gain: float) -> float:
        if all(getattr(start, name) == value for name, value in fields.items()):
            return best_seconds
        try:
            candidate = replace(start, **fields)
        except ValueError:  # it does not suit the tile that won
            return best_seconds
        if self._compiles_slowly and (candidate.unrolled or candidate.walk_unroll > start.walk_unroll):
            return best_seconds  # every first call would pay for it
        try:
            seconds = self.time(self.workloads[-1], candidate)
        except DeviceLostError:
            raise
        except DeviceError as error:
            self.rejected.append(f"{fields}: {str(error).splitlines()[0]}")
            return best_seconds
        if least_gain < best_seconds / seconds < _CLEAR_GAIN:  # the device's speed may have drifted
            best_seconds = min(best_seconds, self.time(self.workloads[-1], self.best))
        if best_seconds / seconds <= least_gain:
            return best_seconds
        self.best = candidate
        return seconds

    def time(self, workload: Workload, tuning: Tuning) -> float:
        """Check a workload's answer, and give the least of some timings."""
        with self._using(replace(tuning, **dict(workload.fixed))):
            if not workload.is_right(workload.call()):
                raise WrongAnswerError(
                    f"{workload.name} gave a wrong answer; run `python -m wgpukernels selftest`"
                )
            times: list[float] = []
            while sum(times) < _TIMING_SECONDS:
                began = time.perf_counter()
                workload.call()
                self._device.wait()
                times.append(time.perf_counter() - began)
        return min(times)

    @contextmanager
    def _using(self, tuning: Tuning) -> Iterator[None]:
        before, self._device.tuning = self._device.tuning, tuning
        try:
            yield
        finally:
            self._device.tuning = before
