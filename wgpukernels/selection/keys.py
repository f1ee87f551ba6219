"""Words that order as values do: the host side of `wgsl/lib/entries.wgsl` and `wide_keys.wgsl`."""

import struct
from typing import Any

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import WORD

NONE = 0xFFFFFFFF
LEFT_OUT = NONE - 1

_SIGN_BIT = 1 << 31


def key_of(value: float) -> int:
    """For a value that float32 holds."""
    bits: int = struct.unpack("<I", struct.pack("<f", value))[0]
    return bits ^ NONE if bits > _SIGN_BIT else bits | _SIGN_BIT


def keys_of(values: Array) -> Array:
    """The same, for a float32 array."""
    bits = values.view(np.uint32)
    return np.where(bits > _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def value_of(key: int) -> float:
    return from_bits(key ^ _SIGN_BIT if key & _SIGN_BIT else key ^ NONE)


def values_of(keys: Array) -> Array:
    return np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float32)


def from_bits(bits: int) -> float:
    return float(struct.unpack("<f", struct.pack("<I", bits))[0])


def wide_key_params(dtype: np.dtype[Any]) -> dict[str, int]:
    """Describe the values' type to `wide_keys.wgsl`."""
    return {
        "value_words": dtype.itemsize // WORD,
        "value_is_float": int(dtype.kind == "f"),
        "value_sign_bit": 0 if dtype.kind == "u" else _SIGN_BIT,
    }
