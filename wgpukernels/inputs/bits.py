"""Rows of truth values, which go to the device 32 to a word."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.array import DeviceArray, location
from ..runtime.host import Array, in_blocks
from ..runtime.limits import MAX_DIM, WORD, ceil_div
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch
from .arrays import AnyArray, real_rows
from .chunk import BITS
from .row_checks import refuse_first
from .rows import Rows
from .scalars import positive_int, unwrapped
from .sparse import SparseMatrix

_BYTE_RULE = (
    "a byte from np.packbits, from 0 to 255; view wider words as np.uint8, and give bytes less 128 as np.int8"
)
_TANIMOTO_RULE = (
    "0 or 1, since tanimoto compares bits; pass packed=True for rows from np.packbits, or use jaccard to "
    "take every value but 0 for a set bit"
)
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
        return padded.view(np.uint32)

    def _packed(self, values: Array) -> Array:
        return np.packbits(values.astype(bool, copy=False), axis=1)


class PackedRows(BitRows):
    """A host array of bytes from `np.packbits`, which hold `dim` bits and then zeros."""

    def _packed(self, values: Array) -> Array:
        return _unsigned(values)


def _unsigned(values: Array) -> Array:
    """Give packed bytes as uint8. int8 ones are less 128, as sentence-transformers' "binary" rows are."""
    return (
        values.view(np.uint8) ^ np.uint8(128)
        if values.dtype == np.int8
        else values.astype(np.uint8, copy=False)
    )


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
    """Check packed bytes, and give their rows. A `DeviceArray` holds them as floats, so it is downloaded."""
    host = np.asarray(array)
    if host.dtype == bool:
        raise TypeError(f"{name} holds bools, not packed bytes; pass np.packbits({name}, axis=-1)")
    if host.dtype not in (np.uint8, np.int8):
        refuse_first(name, host, lambda some: ~np.isin(some, np.arange(256)), _BYTE_RULE)
    if bits % 8 and (padding := _unsigned(host[..., -1:]) & (0xFF >> bits % 8)).any():
        raise ValueError(
            f"row {np.flatnonzero(padding)[0]} of {name} has padding that is not zero after its {bits:,} "
            "bits; the bit order must be high bit first, as np.packbits has it. For low bit first, as RDKit "
            f"has it, pass np.packbits(np.unpackbits({name}, -1, count={bits}, bitorder='little'), -1)"
        )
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
    _refuse_non_bits(name, host, _BIT_RULE)
    return BitRows(name, host)


def check_fingerprints(name: str, rows: AnyArray | SparseMatrix) -> None:
    """Refuse values other than 0 and 1 under the name tanimoto, which for counts means another formula."""
    if not isinstance(rows, SparseMatrix):
        _refuse_non_bits(name, rows, _TANIMOTO_RULE)
    elif (bad := _is_no_bit(rows.values)).any():
        rows.refuse_first(bad, _TANIMOTO_RULE)


def _is_no_bit(values: Array) -> Array:
    return np.asarray((values != 0) & (values != 1))


def _refuse_non_bits(name: str, array: AnyArray, rule: str) -> None:
    if array.dtype == bool or not array.size:
        return
    if _has_non_bits_on_device(array) if isinstance(array, DeviceArray) else _has_non_bits(array):
        refuse_first(name, array, _is_no_bit, rule)


def _has_non_bits(array: Array) -> bool:
    table, found = np.atleast_2d(array), []
    in_blocks(lambda rows: found.append(_is_no_bit(table[rows]).any()), table)
    return any(found)


def _has_non_bits_on_device(array: DeviceArray) -> bool:
    """Look at the values where they lie, since a download would take far longer than a search of them."""
    storage, words = location(array)
    batch = Batch(storage.device)
    found, threads = batch.scratch(1), batch.tuning.elementwise_threads
    batch.clear(found)
    for _, span in storage.spans(words):
        batch.launch(
            kernel("inputs/find_non_bits", threads=threads),
            {"source": span.buffer, "found": found.buffer},
            groups=ceil_div(span.words, threads),
            params={"offset": span.offset, "words": span.words},
        )
    return bool(download(batch, found)[0])
