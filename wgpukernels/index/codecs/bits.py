"""The codec of the metrics that compare bits."""

from typing import Self

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.bits import bit_rows, checked_bit_rows
from ...inputs.float32_conversion import Shift, row_blocks
from ...inputs.rows import Rows
from ...metrics.resolution import for_packed_bits
from ...metrics.spec import MetricSpec
from ...runtime.host import Array
from ..files.snapshots import Saved
from ..storage.stored import StoredRows
from .base import PackedCodec


class BitCodec(PackedCodec):
    """Stores one bit a feature, exactly."""

    dtype = np.bool_

    def decode(self, encoded: Array, dim: int) -> Array:
        return np.unpackbits(np.ascontiguousarray(encoded).view(np.uint8), axis=1, count=dim).view(bool)

    def checked(self, name: str, array: AnyArray, dim: int) -> AnyArray:
        return checked_bit_rows(name, array, dim)

    def new_rows(self, vectors: AnyArray, dim: int, shift: Shift | None) -> Rows:
        return bit_rows("x", vectors, dim)

    def metric(self, named: MetricSpec, dim: int, *, refined: bool, wide_queries: bool) -> MetricSpec:
        return for_packed_bits(named)

    def restored(self, stored: StoredRows, encoded: Array, saved: Saved) -> Self:
        for words in row_blocks(encoded):
            if self.decode(words[:, -1:], 32)[:, (stored.dim - 1) % 32 + 1 :].any():
                raise ValueError(f"a row of its array 'vectors' has more than {stored.dim} bits")
        return self
