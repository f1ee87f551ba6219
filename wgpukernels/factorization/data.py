"""What a fit needs of V, and those things for a dense one."""

from collections.abc import Iterator
from typing import Protocol

from ..reduction.fold import DIVERGENCE, SQUARED_DIFFERENCES, Feed, reduce
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.submit.launcher import Batch
from .blocks import Blocks
from .products import Multiplier


class Data(Protocol):
    """A matrix X on the device. `factor` has its row bands, and `other` has its column bands as rows."""

    @property
    def T(self) -> "Data": ...

    @property
    def feed(self) -> Feed:
        """Every value that is not zero, and maybe some that are."""

    def multiply(self, products: Multiplier, band: int, other: Blocks, output: Buffer) -> None:
        """Write one band of X times `other`."""

    def multiply_ratios(
        self, products: Multiplier, band: int, factor: Blocks, other: Blocks, output: Buffer, floor: float
    ) -> None:
        """The same for X over its fit, which is first raised to `floor`."""

    def loss(self, batch: Batch, factor: Blocks, other: Blocks, epsilon: float | None) -> float:
        """Give the `kl_divergence` of the fit, or with no `epsilon` its `reconstruction_error`."""


class DenseData:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks

    @property
    def T(self) -> "DenseData":
        return DenseData(self._blocks.T)

    @property
    def feed(self) -> Feed:
        return self._blocks.feed

    def multiply(self, products: Multiplier, band: int, other: Blocks, output: Buffer) -> None:
        for (j, _), block in other.row_major.items():
            products.multiply(self._blocks.transposed[j, band], block, output, adding=j > 0)

    def multiply_ratios(
        self, products: Multiplier, band: int, factor: Blocks, other: Blocks, output: Buffer, floor: float
    ) -> None:
        room = products.working("ratios", self._blocks.row_major[0, 0].span.words)
        for (j, _), block in other.row_major.items():
            values = self._blocks.transposed[j, band]
            ratios = products.divide(values, other.transposed[0, j], factor.transposed[0, band], room, floor)
            products.multiply(ratios, block, output, adding=j > 0)

    def loss(self, batch: Batch, factor: Blocks, other: Blocks, epsilon: float | None) -> float:
        def pieces() -> Iterator[list[Span]]:
            products, fit = Multiplier(batch), batch.scratch(self._blocks.row_major[0, 0].span.words).buffer
            for (i, j), block in self._blocks.row_major.items():
                yield [
                    block.span,
                    products.multiply(factor.transposed[0, i], other.transposed[0, j], fit).span,
                ]

        reduction = SQUARED_DIFFERENCES if epsilon is None else DIVERGENCE
        return reduce(batch, reduction, Feed(pieces, self.feed.partials), epsilon or 0.0)
