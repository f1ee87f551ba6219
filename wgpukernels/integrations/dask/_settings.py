"""What all the shards of an index have in common."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import wgpukernels as wk

from ...inputs.arrays import real_array, real_rows
from ...inputs.bits import checked_bit_rows
from ...metrics.resolution import index_metric
from ._arrays import Array

Index = wk.FlatIndex | wk.HNSWIndex

KINDS: dict[str, type[Index]] = {"flat": wk.FlatIndex, "hnsw": wk.HNSWIndex}


class Settings(NamedTuple):
    kind: str
    dim: int
    metric: str
    options: dict[str, Any]

    def empty_index(self) -> Index:
        return KINDS[self.kind](self.dim, self.metric, **self.options)

    def describes(self, index: Index) -> bool:
        return (type(index), index.dim, index.metric) == (KINDS[self.kind], self.dim, self.metric)

    def checked(self, name: str, value: ArrayLike) -> Array:
        """Read a user's row or rows as a host array. Refuse any of the wrong width."""
        array = real_array(name, value)
        if array.shape == (0,):  # an empty list has no rows, and so no width either
            return np.empty((0, self.dim), np.float32)
        read = checked_bit_rows if index_metric(self.metric).indexes_bits else real_rows
        return np.asarray(read(name, array, self.dim))
