"""The storage table: how an index's rows are encoded, sized, loaded and saved.

`docs/architecture.md` has the recipe for a new row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..inputs.chunk import FLOAT32, FLOAT64, Encoding
from ..inputs.row_checks import ValueRange
from ..inputs.rows import Rows, rows_in
from ..runtime.host import Array


class Codec(NamedTuple):
    """`encode` must round exactly as the encoding's WGSL does, and leave rows that it decoded unchanged.

    The host's copy of an index and its file hold what `encode` gives.
    """

    name: str
    encoding: Encoding  # on the device
    encode: Callable[
        [Array], Array
    ]  # from rows of `dtype` with any strides to a 2-D array, with any scale in it
    decode: Callable[[Array, int], Array]  # from those and `dim` to rows of `dtype`
    values: ValueRange
    # These two tell shift.py when wide rows should be shifted.
    epsilon: float  # the gap between neighbouring values, as a share of them or of a scaled row's peak
    large_offset: float  # a steady column this large is shifted even if the first rows are few

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """Of rows before they are encoded."""
        return _decoded_type(self.encoding)

    def empty(self, dim: int) -> Array:
        """Give no rows, in the shape and dtype of encoded ones."""
        return self.encode(np.empty((0, dim), np.float32))

    def rounded(self, rows: Array) -> Array:
        """Give real rows as they would be stored."""
        return self.decode(self.encode(rows.astype(self.dtype, copy=False)), rows.shape[1])

    def rows(self, name: str, encoded: Array, dim: int) -> Rows:
        """Give encoded rows for uploading. They are decoded a piece at a time."""
        return rows_in(self.encoding)(name, encoded, lambda some: self.decode(some, dim), dim=dim)


def _decoded_type(encoding: Encoding) -> type[np.floating[Any]]:
    return np.float64 if encoding.is_wide else np.float32


def _ieee(
    dtype: type[np.floating[Any]], encoding: Encoding, values: ValueRange, large_offset: float
) -> Codec:
    return Codec(
        np.dtype(dtype).name,
        encoding,
        lambda rows: rows.astype(dtype, copy=False),
        lambda encoded, _: encoded.astype(_decoded_type(encoding), copy=False),
        values,
        float(np.finfo(dtype).eps),
        large_offset,
    )


_ROWS = (
    _ieee(np.float32, FLOAT32, ValueRange(0, math.inf, math.inf), 2.0**13),
    _ieee(np.float16, Encoding("float16.wgsl", 16), ValueRange(2.0**-14, 65_504, 65_520), 2.0**8),
    _ieee(np.float64, FLOAT64, ValueRange(0, math.inf, math.inf), 2.0**53),
)

CODECS = {codec.name: codec for codec in _ROWS}


def codec_named(storage: DTypeLike) -> Codec:
    name = getattr(storage, "__name__", str(storage))
    if name not in CODECS:
        raise ValueError(f"storage must be {' or '.join(map(repr, CODECS))}, got {storage!r}")
    return CODECS[name]
