"""Rows of truth values, which go to the device 32 to a word."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.host import Array
from ..runtime.limits import MAX_DIM, WORD, ceil_div
from .arrays import AnyArray, real_rows
from .chunk import BITS
from .row_checks import refuse_first
from .rows import Rows
from .scalars import positive_int, unwrapped

_BYTE_RULE = "a byte from np.packbits, from 0 to 255; view wider words as np.uint8, and add 128 to int8 ones"
_BIT_RULE = "0 or 1; for rows from np.packbits, let dim count bits, or build with packed=True"


class BitRows(Rows):
    """A host array, where any value but zero is true."""

    encoding = BITS

    def read(self, rows: slice) -> Array:
        packed = self._packed(np.atleast_2d(self.array)[rows])
        if self.dim == 8 * WORD * self.stride:
            return np.ascontiguousarray(packed).view(np.uint32)
        padded = np.zeros((len(packed), WORD * self.stride), np.uint8)
        padded[:, : packed.shape[1]] = packed
        if self.dim % 8:
            padded[:, self.dim // 8] &= 0xFF00 >> self.dim % 8 & 0xFF
        return padded.view(np.uint32)

    def _packed(self, values: Array) -> Array:
        return np.packbits(values.astype(bool, copy=False), axis=1)


class PackedRows(BitRows):
    """A host array of bytes from `np.packbits`, of which the first `dim` bits count."""

    def _packed(self, values: Array) -> Array:
        return values.astype(np.uint8, copy=False)


def packed_bits(packed: Any, arrays: Mapping[str, Any], most: int = MAX_DIM) -> int | None:
    """Give the bits in a row, as the argument `packed` has it. The arrays are of one width."""
    packed, (name, array) = unwrapped("packed", packed), next(iter(arrays.items()))
    width: int = array.shape[-1]
    is_flag = packed is None or isinstance(packed, bool | np.bool_)
    if is_flag and not packed:
        return None
    bits = 8 * width if is_flag else positive_int("packed", packed)
    if (needed := ceil_div(bits, 8)) != width:
        raise ValueError(f"{name} has rows of {width:,} bytes, and packed={bits} needs {needed:,}")
    if bits > most:
        raise ValueError(f"{name} has rows of {bits:,} bits, and the limit is {most:,}")
    return bits


def packed_rows(name: str, array: AnyArray, bits: int) -> Rows:
    """A `DeviceArray` holds each byte as a float, so it is downloaded."""
    host = np.asarray(array)
    if host.dtype == bool:
        raise TypeError(f"{name} holds bools, not packed bytes; pass np.packbits({name}, axis=-1)")
    if host.dtype != np.uint8:
        refuse_first(name, host, lambda some: ~np.isin(some, np.arange(256)), _BYTE_RULE)
    return PackedRows(name, host, dim=bits)


def checked_bit_rows(name: str, value: ArrayLike, dim: int) -> AnyArray:
    """Give one row or a matrix of them, either `dim` wide or packed."""
    array, width = real_rows(name, value), ceil_div(dim, 8)
    if array.shape[-1] not in (dim, width):
        raise ValueError(
            f"{name} has rows {array.shape[-1]:,} wide, and an index of {dim:,} bits needs {width:,} packed "
            f"bytes, or {dim:,} values of 0 and 1"
        )
    return array


def bit_rows(name: str, array: AnyArray, dim: int) -> Rows:
    """Give the rows of an array from `checked_bit_rows`. Packed, a single bit is 0 or 128."""
    host = np.asarray(array)
    if host.shape[-1] != dim or (dim == 1 and host.dtype == np.uint8 and host.max(initial=0) > 1):
        return packed_rows(name, host, dim)
    if host.dtype != bool:
        refuse_first(name, host, lambda some: (some != 0) & (some != 1), _BIT_RULE)
    return BitRows(name, host)
