"""The storage table: how an index's rows are encoded, sized, loaded and saved.

`docs/architecture.md` has the recipe for a new row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..inputs.chunk import FLOAT32, Encoding
from ..inputs.row_checks import ValueRange
from ..inputs.rows import Rows
from ..runtime.host import Array


class Codec(NamedTuple):
    """`encode` must round exactly as the encoding's WGSL does, and leave rows that it decoded unchanged.

    The host's copy of an index and its file hold what `encode` gives.
    """

    name: str
    encoding: Encoding  # on the device
    encode: Callable[[Array], Array]  # from real rows (n, dim) to a 2-D array with a row for each
    decode: Callable[[Array, int], Array]  # from those and `dim` to float32 rows
    values: ValueRange
    epsilon: float  # the relative spacing of its values
    large_offset: float  # in a few rows, a steady column counts as an offset if it is this large

    def empty(self, dim: int) -> Array:
        """Give no rows, in the shape and dtype of encoded ones."""
        return self.encode(np.empty((0, dim), np.float32))

    def rounded(self, rows: Array) -> Array:
        return self.decode(self.encode(rows), rows.shape[1])

    def rows(self, name: str, encoded: Array, dim: int) -> Rows:
        """Give encoded rows for uploading. They are decoded a piece at a time."""
        return Rows(name, encoded, lambda some: self.decode(some, dim), dim=dim)


def _ieee(
    dtype: type[np.floating[Any]], encoding: Encoding, values: ValueRange, large_offset: float
) -> Codec:
    return Codec(
        np.dtype(dtype).name,
        encoding,
        lambda rows: rows.astype(dtype, copy=False),
        lambda encoded, _: encoded.astype(np.float32, copy=False),
        values,
        float(np.finfo(dtype).eps),
        large_offset,
    )


_ROWS = (
    _ieee(np.float32, FLOAT32, ValueRange(0, math.inf, math.inf), 2.0**13),
    _ieee(np.float16, Encoding("float16.wgsl", 16), ValueRange(2.0**-14, 65_504, 65_520), 2.0**8),
)

CODECS = {codec.name: codec for codec in _ROWS}


def codec_named(storage: DTypeLike) -> Codec:
    name = getattr(storage, "__name__", str(storage))
    if name not in CODECS:
        raise ValueError(f"storage must be {' or '.join(map(repr, CODECS))}, got {storage!r}")
    return CODECS[name]
