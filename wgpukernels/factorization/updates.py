"""The multiplicative updates, and the loss: the host side of `wgsl/factorization/update.wgsl`."""

from collections.abc import Iterator

import numpy as np

from ..reduction.fold import DIVERGENCE, SQUARED_DIFFERENCES, Feed, reduce
from ..reduction.functions import DEFAULT_EPSILON, LEAST_EPSILON
from ..runtime.buffers import Span
from ..runtime.launcher import Batch, Recording
from ..runtime.limits import ceil_div
from ..runtime.shaders import kernel
from ..runtime.storage import upload_table
from .blocks import Blocks
from .products import PADDING, Matrix, Multiplier
from .start import Start

# As in scikit-learn: what stands in for a vanishing divisor, and where H becomes zero under the KL loss.
_FLOOR = float(np.finfo(np.float32).eps)
_LEAST_IN_H = float(np.finfo(np.float64).eps)
_LEAST_FLOOR = 2.0**-90  # keeps sums of ratios finite
_VALUES_PER_THREAD = 16


class Updates:
    """Fits V by W H. The update of H is that of W on the transposed problem, so both are `_record`."""

    def __init__(self, batch: Batch, first: Start, *, kl: bool) -> None:
        v, w, h, _, self._shrink = first
        self._batch, self._v, self._w, self._h, self._kl = batch, v, w, h, kl
        self._floor = max(_FLOOR * self._shrink**2, _LEAST_FLOOR)
        self._iteration = recording = Recording(batch.device)
        self._products = Multiplier(recording)
        rank = w.row_major[0, 0].columns
        largest = max(w.row_major[0, 0].span.words, h.row_major[0, 0].span.words)
        self._numerator, self._denominator = (recording.scratch(largest).buffer for _ in range(2))
        self._gram = recording.scratch(rank * rank).buffer
        self._ratios = recording.scratch(v.row_major[0, 0].span.words if kl else 0).buffer
        self._ones = upload_table(batch.device, np.ones(PADDING, np.float32))
        self._record(v, w, h.T, least=0.0)
        self._record(v.T, h.T, w, least=_LEAST_IN_H * self._shrink if kl else 0.0)

    def _record(self, x: Blocks, factor: Blocks, other: Blocks, least: float) -> None:
        """Improve `factor`, where X is near it times the transpose of `other`."""
        products, others = self._products, list(other.row_major.values())
        threads = self._batch.tuning.elementwise_threads
        for j, block in enumerate(others):  # the Gram matrix, or under KL the column sums
            left = Matrix(self._ones, block.rows, PADDING, repeated=True) if self._kl else block
            gram = products.multiply(left, block, self._gram, adding=j > 0)
        for (i, _), row_major in factor.row_major.items():
            transposed = factor.transposed[0, i]
            for j, block in enumerate(others):
                left = x.transposed[j, i]
                if self._kl:
                    left = products.divide(
                        left, other.transposed[0, j], transposed, self._ratios, self._floor
                    )
                products.multiply(left, block, self._numerator, adding=j > 0)
            if self._kl:
                denominator = gram._replace(repeated=True)
            else:
                denominator = products.multiply(transposed, gram, self._denominator)
            self._iteration.launch(
                kernel("factorization/update", threads=threads),
                {
                    "numerators": self._numerator,
                    "denominators": denominator.buffer,
                    "row_major": row_major.buffer,
                    "transposed": transposed.buffer,
                },
                groups=ceil_div(row_major.span.words, _VALUES_PER_THREAD * threads),
                params={
                    "bands": row_major.rows // 4,
                    "quads": row_major.columns // 4,
                    "denominator_stride": denominator.stride_quads,
                    "floor": _FLOOR,
                    "least": least,
                },
            )

    def iterate(self) -> None:
        """Update W and then H."""
        self._iteration.append_to(self._batch)
        self._batch.submit()

    def loss(self) -> float:
        """Give the `reconstruction_error`, or the `kl_divergence` with its epsilon scaled as a threshold."""
        epsilon = max(DEFAULT_EPSILON * self._shrink**2, LEAST_EPSILON)

        def pieces() -> Iterator[list[Span]]:
            products, wh = Multiplier(self._batch), self._batch.scratch(self._v.row_major[0, 0].span.words)
            for (i, j), block in self._v.row_major.items():
                yield [
                    block.span,
                    products.multiply(self._w.transposed[0, i], self._h.row_major[0, j], wh.buffer).span,
                ]

        reduction = DIVERGENCE if self._kl else SQUARED_DIFFERENCES
        return reduce(self._batch, reduction, Feed(pieces, self._v.partials), epsilon)
