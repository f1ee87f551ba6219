"""One iteration, recorded once: the host side of `wgsl/factorization/update.wgsl` and `descend.wgsl`."""

import math
from typing import NamedTuple

import numpy as np

from ..reduction.fold import SUM, Feed, reduce
from ..reduction.functions import DEFAULT_EPSILON, LEAST_EPSILON
from ..runtime.host import Array
from ..runtime.limits import LOOP_BUDGET, ceil_div, split
from ..runtime.memory.buffers import Span
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import Batch, Buffers
from ..runtime.submit.recording import Loop
from .blocks import Blocks
from .data import Data
from .products import PADDING, Matrix, Multiplier
from .start import Start

# As in scikit-learn: what stands in for a vanishing divisor, and where H becomes zero under the KL loss.
_FLOOR = float(np.finfo(np.float32).eps)
_LEAST_IN_H = float(np.finfo(np.float64).eps)
_LEAST_FLOOR = 2.0**-90  # keeps sums of ratios finite
_LARGEST_PENALTY = 2.0**96  # far past what makes a factor zero, and its products are finite
_VALUES_PER_THREAD = 16
_DESCENT_THREADS = 64


class Penalty(NamedTuple):
    l1: float
    l2: float


class Problem(NamedTuple):
    kl: bool
    descends: bool  # by coordinates, in place of multiplicative updates
    fixes_h: bool
    penalties: tuple[Penalty, Penalty]  # on W and on H
    shuffler: np.random.RandomState | None = None  # draws the order of each descent's components


class Updates:
    """Fits V by W H. The update of H is that of W on the transposed problem, so both are `_record`."""

    def __init__(self, batch: Batch, first: Start, problem: Problem) -> None:
        self._batch, self._first, self._problem, self._shrink = batch, first, problem, first.threshold_scale
        # The loss is that of the given V times 2 to this.
        self._loss_power = (first.w_power + first.h_power) * (1 if problem.kl else 2)
        self._violations: list[Span] = []
        self._orders: list[Span] = []  # of the components, for each factor that is shuffled
        self._band_words = max(factor.row_major[0, 0].span.words for factor in (first.w, first.h))
        self._iterations = Loop(batch, self._record_iteration)

    def _record_iteration(self, recording: Batch) -> None:
        (v, w, h, w_power, h_power, _), problem = self._first, self._problem
        self._recording, self._products = recording, Multiplier(recording)
        self._record(v, w, h.T, {**self._scaled(problem.penalties[0], w_power), "least": 0.0})
        if not problem.fixes_h:
            least = _LEAST_IN_H * self._shrink if problem.kl else 0.0
            self._record(v.T, h.T, w, {**self._scaled(problem.penalties[1], h_power), "least": least})

    def _scaled(self, penalty: Penalty, power: int) -> Params:
        return {
            name: min(math.ldexp(value, self._loss_power - degree * power), _LARGEST_PENALTY)
            for degree, (name, value) in enumerate(penalty._asdict().items(), 1)
        }

    def _record(self, x: Data, factor: Blocks, other: Blocks, params: Params) -> None:
        """Improve `factor`, where X is near it times the transpose of `other`."""
        products, kl = self._products, self._problem.kl
        gram, numerators = other.gram(products, of_ones=kl), products.working("numerators", self._band_words)
        if self._problem.shuffler:
            self._orders.append(self._recording.scratch(gram.columns))
        for (band, _), block in factor.row_major.items():
            if kl:
                floor = max(_FLOOR * self._shrink**2, _LEAST_FLOOR)
                x.multiply_ratios(products, band, factor, other, numerators, floor)
            else:
                x.multiply(products, band, other, numerators)
            transposed = factor.transposed[0, band]
            buffers = {"numerators": numerators, "row_major": block.buffer, "transposed": transposed.buffer}
            (self._descend if self._problem.descends else self._multiply)(transposed, gram, buffers, params)

    def _multiply(self, transposed: Matrix, gram: Matrix, buffers: Buffers, params: Params) -> None:
        threads = self._batch.tuning.elementwise_threads
        if self._problem.kl:
            denominator = gram._replace(repeated=True)
        else:
            room = self._products.working("denominators", self._band_words)
            denominator = self._products.multiply(transposed, gram, room)
        self._recording.launch(
            kernel("factorization/update", threads=threads),
            {**buffers, "denominators": denominator.buffer},
            groups=ceil_div(transposed.span.words, _VALUES_PER_THREAD * threads),
            params={
                **params,
                "bands": transposed.columns // 4,
                "quads": transposed.rows // 4,
                "denominator_stride": denominator.stride_quads,
                "floor": _FLOOR,
            },
        )

    def _descend(self, transposed: Matrix, gram: Matrix, buffers: Buffers, params: Params) -> None:
        rank, rows = transposed.rows, transposed.columns
        self._violations.append(violations := self._recording.scratch(rows))
        buffers = {**buffers, "order": self._orders[-1].buffer} if self._orders else buffers
        for panels in split(range(rank // PADDING), LOOP_BUDGET // (rank // PADDING + 2)):
            self._recording.launch(
                kernel("factorization/descend", shuffled=bool(self._orders), threads=_DESCENT_THREADS),
                {**buffers, "gram": gram.buffer, "violations": violations.buffer},
                groups=ceil_div(rows, _DESCENT_THREADS),
                group_terms=_DESCENT_THREADS * len(panels) * PADDING * rank * 4,
                params={
                    **params,
                    "rows": rows,
                    "quads": rank // 4,
                    "first_panel": panels.start,
                    "end_panel": panels.stop,
                },
            )

    def iterate(self) -> None:
        """Update W and then H."""
        self._iterations.turn((order, self._shuffled(order.words)) for order in self._orders)
        self._batch.submit()

    def _shuffled(self, padded_rank: int) -> Array:
        assert self._problem.shuffler
        components = np.arange(padded_rank, dtype=np.uint32)  # the padding stays last
        self._problem.shuffler.shuffle(components[: len(self._first.w.column_bands[0])])
        return components

    def loss(self) -> float:
        """Give the `reconstruction_error`, or the `kl_divergence` with its epsilon scaled as a threshold."""
        epsilon = max(DEFAULT_EPSILON * self._shrink**2, LEAST_EPSILON) if self._problem.kl else None
        scaled = self._first.v.loss(self._batch, self._first.w, self._first.h.T, epsilon)
        return math.ldexp(scaled, -self._loss_power)

    def violation(self) -> float:
        """Give the sum of the projected gradients' magnitudes in the last descent, in any unit."""
        return reduce(self._batch, SUM, Feed.of([[span] for span in self._violations]))
