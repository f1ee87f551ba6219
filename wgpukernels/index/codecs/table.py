"""The storage table: how an index's rows are encoded, sized, loaded and saved.

`docs/architecture.md` has the recipe for a new row.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...inputs.chunk import BITS, FLOAT32, FLOAT64, SHORT_TRAILER, Encoding
from ...inputs.row_checks import ValueRange
from ...inputs.rows import EncodedRows, Rows, rows_in
from ...metrics.spec import MetricSpec
from ...runtime.host import Array

_ANY_VALUE = ValueRange(0, math.inf, math.inf)


class Codec(NamedTuple):
    """The host's copy of an index and its file hold what `encode` gives.

    It must round exactly as the encoding's WGSL does, and leave rows that it decoded unchanged. A verbatim
    encoding's rows are made elsewhere, and `encode` passes their words through.
    """

    name: str
    encoding: Encoding  # on the device
    encode: Callable[[Array], Array]  # from rows of `dtype` with any strides to a 2-D array
    decode: Callable[[Array, int], Array]  # from that and `dim` to rows of `dtype`, rotated if it quantizes
    values: ValueRange = _ANY_VALUE
    epsilon: float = 0.0  # the gap between neighbouring values, as a share of them
    oversample: int = 2  # the candidates that are first refined for each hit, by default

    @property
    def quantizes(self) -> bool:
        return self.encoding.has_trailer

    @property
    def dtype(self) -> type[np.generic]:
        """Of rows before they are encoded."""
        return np.bool_ if self.encoding.is_truth else _decoded_type(self.encoding)

    @property
    def before_quantizing(self) -> "Codec":
        return CODECS["float32"] if self.quantizes else self

    def with_trailer(self, words: int) -> "Codec":
        """Give a quantizing codec with a trailer of this length."""
        is_same = words == self.encoding.trailer_words
        return self if is_same else _quantized(self.encoding.bits, self.oversample, words)

    def empty(self, dim: int) -> Array:
        """Give no rows, in the shape and dtype of encoded ones."""
        if self.encoding.is_verbatim:
            return np.empty((0, self.encoding.words(dim)), np.uint32)
        return self.encode(np.empty((0, dim), np.float32))

    def rounded(self, rows: Array) -> Array:
        """Give real rows as they would be stored, unless the encoding is verbatim."""
        return self.decode(self.encode(rows.astype(self.dtype, copy=False)), rows.shape[1])

    def rows(self, name: str, encoded: Array, dim: int) -> Rows:
        """Give encoded rows for uploading. They are decoded a piece at a time, or not at all."""
        if self.encoding.is_verbatim:
            return EncodedRows(name, encoded, self.encoding, dim)
        return rows_in(self.encoding)(name, encoded, lambda some: self.decode(some, dim), dim=dim)


def _decoded_type(encoding: Encoding) -> type[np.floating[Any]]:
    return np.float64 if encoding.is_wide else np.float32


def _ieee(dtype: type[np.floating[Any]], encoding: Encoding, values: ValueRange = _ANY_VALUE) -> Codec:
    return Codec(
        np.dtype(dtype).name,
        encoding,
        lambda rows: rows.astype(dtype, copy=False),
        lambda encoded, _: encoded.astype(_decoded_type(encoding), copy=False),
        values,
        float(np.finfo(dtype).eps),
    )


def _quantized(bits: int, oversample: int, trailer_words: int = SHORT_TRAILER) -> Codec:
    encoding = Encoding("codes.wgsl", bits, trailer_words)
    return Codec(f"int{bits}", encoding, np.asarray, partial(_dequantized, encoding), oversample=oversample)


def _dequantized(encoding: Encoding, words: Array, _: int) -> Array:
    """As `wgsl/lib/encodings/codes.wgsl`, times each row's step. A short trailer follows."""
    bits, end = encoding.bits, words.shape[1] - encoding.trailer_words
    codes, trailers = words[:, :end, None], words[:, end : end + SHORT_TRAILER].view(np.float32)
    kept, middle = (np.uint32(0x01010101 * byte) for byte in (0xFF00 >> bits & 0xFF, 0x80 >> bits))
    planes = codes << np.arange(0, 8, bits, dtype=np.uint32) & kept | middle
    values = np.ascontiguousarray(planes).view(np.int8).reshape(len(words), codes.shape[1] * 32 // bits)
    return np.hstack([values * trailers[:, :1], trailers])


def _unpacked(words: Array, dim: int) -> Array:
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1, count=dim).view(bool)


_ROWS = (
    _ieee(np.float32, FLOAT32),
    _ieee(np.float16, Encoding("float16.wgsl", 16), ValueRange(2.0**-14, 65_504, 65_520)),
    _ieee(np.float64, FLOAT64),
    _quantized(8, oversample=2),
    _quantized(4, oversample=3),
    _quantized(1, oversample=10),
)

CODECS = {codec.name: codec for codec in _ROWS}
WIDEST = CODECS["float64"]
# Of the metrics that compare bits, which have no choice.
_BITS = Codec("bits", BITS, np.asarray, _unpacked)
_FINER = ("float16", "float32")


class Codecs(NamedTuple):
    """Those of an index's rows on the device, and of any finer copy off it."""

    stored: Codec
    finer: Codec | None = None
    is_named: bool = False  # the user chose `stored`, and with it any rounding

    @classmethod
    def named(
        cls, metric: MetricSpec, storage: DTypeLike | None, refine: DTypeLike | None = None
    ) -> "Codecs":
        if metric.indexes_bits:
            is_other = storage is not None and _name(storage) not in ("float32", "int1", "bool", _BITS.name)
            if is_other or refine is not None:
                raise ValueError(
                    f"a {metric.name} index holds one bit a feature and is exact, so it takes neither "
                    f"storage nor refine; got {storage!r} and {refine!r}"
                )
            return cls(_BITS)
        stored = codec_named("float32" if storage is None else storage)
        if refine is None:
            return cls(stored, is_named=storage is not None)
        if _name(refine) not in _FINER:
            raise ValueError(f"refine must be None or {' or '.join(map(repr, _FINER))}, got {refine!r}")
        if (finer := codec_named(refine)).encoding.bits <= stored.encoding.bits:
            raise ValueError(f"refine={finer.name!r} is no finer than storage={stored.name!r}; leave it out")
        return cls(stored, finer)


def _name(storage: DTypeLike | None) -> str:
    return getattr(storage, "__name__", str(storage))


def codec_named(storage: DTypeLike) -> Codec:
    if _name(storage) not in CODECS:
        raise ValueError(f"storage must be None or {' or '.join(map(repr, CODECS))}, got {storage!r}")
    return CODECS[_name(storage)]
