"""The table of storage types, and choosing from it by a user's arguments."""

from numpy.typing import DTypeLike

from ...inputs.chunk import BITS, FLOAT64, SHORT_TRAILER, Encoding
from ...inputs.row_checks import ValueRange
from ...metrics.spec import MetricSpec
from .base import PLAIN_FLOATS, Codec, Codecs
from .bits import BitCodec
from .quantized import QuantizedCodec

_ROWS = (
    PLAIN_FLOATS,
    Codec("float16", Encoding("float16.wgsl", 16), ValueRange(2.0**-14, 65_504, 65_520), epsilon=2.0**-10),
    Codec("float64", FLOAT64, epsilon=2.0**-52),
    QuantizedCodec("int8", Encoding("codes.wgsl", 8, SHORT_TRAILER), oversample=2),
    QuantizedCodec("int4", Encoding("codes.wgsl", 4, SHORT_TRAILER), oversample=3),
    QuantizedCodec("int1", Encoding("codes.wgsl", 1, SHORT_TRAILER), oversample=10),
)

CODECS = {codec.name: codec for codec in _ROWS}
WIDEST = CODECS["float64"]
_BITS = BitCodec("bits", BITS)  # the only choice for a metric that compares bits
_FINER = ("float16", "float32")


def codecs_for(metric: MetricSpec, storage: DTypeLike | None, refine: DTypeLike | None = None) -> Codecs:
    if metric.indexes_bits:
        is_other = storage is not None and _name(storage) not in ("float32", "int1", "bool", _BITS.name)
        if is_other or refine is not None:
            raise ValueError(
                f"a {metric.name} index holds one bit a feature and is exact, so it takes neither "
                f"storage nor refine; got {storage!r} and {refine!r}"
            )
        return Codecs(_BITS)
    stored = codec_named("float32" if storage is None else storage)
    if refine is None:
        return Codecs(stored, is_named=storage is not None)
    if _name(refine) not in _FINER:
        raise ValueError(f"refine must be None or {' or '.join(map(repr, _FINER))}, got {refine!r}")
    if (finer := codec_named(refine)).encoding.bits <= stored.encoding.bits:
        raise ValueError(f"refine={finer.name!r} is no finer than storage={stored.name!r}; leave it out")
    return Codecs(stored, finer)


def codec_named(storage: DTypeLike) -> Codec:
    if _name(storage) not in CODECS:
        raise ValueError(f"storage must be None or {' or '.join(map(repr, CODECS))}, got {storage!r}")
    return CODECS[_name(storage)]


def _name(storage: DTypeLike | None) -> str:
    return getattr(storage, "__name__", str(storage))
