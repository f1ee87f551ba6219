"""Boutsidis and Gallopoulos's start, from the larger signed half of each pair of singular vectors."""

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows
from ..runtime.host import Array, in_blocks
from ..runtime.limits import split
from ..runtime.memory.buffers import Buffer
from ..runtime.memory.storage import upload_table
from ..runtime.submit.launcher import Batch
from .blocks import Blocks
from .data import Data
from .products import Matrix, Multiplier

SPARE_VECTORS = 10  # of the randomised SVD, as in scikit-learn
# Keeps the Cholesky factor of a float32 Gram matrix finite where the columns depend on each other.
_RIDGE = 2.0**-20
# A singular vector with less than this share of every column of V is only rounding error.
_NOISE = 2.0**-20
_CACHED_VALUES = 1 << 16


class _Basis:
    """Some columns that are as long as one side of V."""

    def __init__(self, batch: Batch, bands: list[range], count: int) -> None:
        self._batch, self._products, self._count = batch, Multiplier(batch), count
        self.blocks = Blocks.zeros(batch, bands, [range(count)])
        self._band = batch.scratch(self.blocks.row_major[0, 0].span.words).buffer

    def gram(self) -> Array:
        return self.blocks.gram_on_host(self._products)[: self._count, : self._count]

    def become_product(self, x: Data, other: "_Basis") -> None:
        for band in range(len(self.blocks.row_bands)):
            x.multiply(self._products, band, other.blocks, self._band)
            self._take(band, self._band)

    def times(self, small: Array) -> None:
        side = self.blocks.row_major[0, 0].columns
        padded = np.pad(small.astype(np.float32), (0, side - len(small)))
        right = Matrix(upload_table(self._batch.device, padded), side, side)
        for (_, band), block in self.blocks.transposed.items():
            self._take(band, self._products.multiply(block, right, self._band).buffer)

    def _take(self, band: int, source: Buffer) -> None:
        rows, stride = self.blocks.row_bands[band], self.blocks.row_major[0, 0].columns
        self.blocks.place(self._batch, Chunk(source, 0, stride, len(rows), self._count), rows, 0)

    def orthonormalise(self) -> None:
        """By Cholesky, which keeps the columns' order, so that they settle on singular vectors."""
        gram = self.gram()
        norms = np.sqrt(np.where(gram.diagonal() > 2.0**-100, gram.diagonal(), np.inf))
        cosines = gram / norms / norms[:, None]
        ridge = _RIDGE - min(np.linalg.eigvalsh(cosines)[0], 0)
        self.times(np.linalg.inv(np.linalg.cholesky(cosines + ridge * np.eye(len(gram)))).T / norms[:, None])

    def on_host(self, columns: int) -> Array:
        values = np.empty((self.blocks.row_bands[-1].stop, self._count), np.float32)
        self.blocks.store(self._batch, values, 0)
        return values[:, :columns]


def nndsvd(
    batch: Batch,
    v: Data,
    bands: tuple[list[range], list[range]],
    rank: int,
    vectors: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Give W and H on the host. The device finds `vectors` singular vectors, by subspace iteration."""
    (rows, columns), (left, right) = (
        (side[-1].stop for side in bands),
        (_Basis(batch, side, vectors) for side in bands),
    )
    right.blocks.load(batch, Rows("", rng.standard_normal((columns, vectors), np.float32)), 0)
    for turns_left in reversed(range(8 if rank < 0.1 * min(rows, columns) else 5)):
        left.become_product(v, right)
        left.orthonormalise()
        if not turns_left:  # one pass leaves an error as large as the ridge times the Gram matrix's condition
            left.orthonormalise()
        right.become_product(v.T, left)
        if turns_left:
            right.orthonormalise()
    rotation = np.linalg.eigh(right.gram())[1][:, ::-1]
    left.times(rotation)
    right.times(rotation)
    w, h = _larger_halves(left.on_host(rank), _without_noise(right.on_host(rank)))
    return w, h.T


def _without_noise(right: Array) -> Array:
    """Zero the vectors that are past V's own rank. A fit would divide by them, and give huge weights."""
    sizes = np.abs(right)
    right *= (sizes > _NOISE * sizes.max(axis=1, keepdims=True)).any(axis=0)
    return right


def _larger_halves(left: Array, right: Array) -> tuple[Array, Array]:
    """The columns of `right` are as long as their singular values."""
    left[:, 0], right[:, 0] = np.abs(left[:, 0]), np.abs(right[:, 0])

    positive, negative = np.stack([_half_norms(left), _half_norms(right)], axis=1)
    takes_positive = positive.prod(axis=0) > negative.prod(axis=0)
    kept = np.where(takes_positive, positive, negative)
    scales = np.sqrt(kept[::-1] / np.where(kept, kept, 1)) * np.where(takes_positive, 1, -1)
    return _scaled(left, scales[0]), _scaled(right, scales[1])


def _half_norms(vectors: Array) -> Array:
    """Give the norms of the columns' positive parts, and of their negative ones."""
    squares = np.zeros((2, vectors.shape[1]))
    for rows in split(range(len(vectors)), _CACHED_VALUES // vectors.shape[1]):
        for total, half in zip(squares, (np.maximum, np.minimum), strict=True):
            values = half(vectors[rows.start : rows.stop], 0)
            total += np.einsum("ij,ij->j", values, values)
    return np.sqrt(squares)


def _scaled(vectors: Array, scales: Array) -> Array:
    def scale(rows: slice) -> None:
        vectors[rows] = np.maximum(vectors[rows] * scales.astype(np.float32), 0)

    in_blocks(scale, vectors)
    return vectors
