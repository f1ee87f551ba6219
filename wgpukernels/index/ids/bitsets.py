"""Sets of row numbers, as uint32 words: row r is bit r % 32 of word r // 32."""

import numpy as np

from ...runtime.host import Array
from ...runtime.limits import ceil_div

# Setting one bit takes about as long as packing this many.
_ROWS_PER_SET_BIT = 128


def packed(mask: Array) -> Array:
    words = np.zeros(ceil_div(len(mask), 32), np.uint32)
    words.view(np.uint8)[: ceil_div(len(mask), 8)] = np.packbits(mask, bitorder="little")
    return words


def unpacked(words: Array, count: int) -> Array:
    return np.unpackbits(words.view(np.uint8), count=count, bitorder="little").view(bool)


def of_rows(rows: Array, count: int) -> Array:
    """Give these rows, out of `count`. They may repeat."""
    if len(rows) * _ROWS_PER_SET_BIT > count:
        mask = np.zeros(count, bool)
        mask[rows] = True
        return packed(mask)
    words = np.zeros(ceil_div(count, 32), np.uint32)
    np.bitwise_or.at(words, rows >> 5, (1 << (rows & 31)).astype(np.uint32))
    return words


def extended(words: Array, rows: Array, count: int) -> Array:
    """Add some rows to a set, which is then out of `count`."""
    more = of_rows(rows, count)
    more[: len(words)] |= words
    return more


def rows_in(words: Array) -> Array:
    used = np.flatnonzero(words)
    places = np.flatnonzero(unpacked(words[used], 32 * len(used)))
    return np.asarray(32 * used[places >> 5] + (places & 31))


def holds(words: Array, rows: Array) -> Array:
    return np.asarray(words[rows >> 5] >> (rows & 31) & 1, bool)


def counts(words: Array) -> Array:
    """Give the number of rows in each word. NumPy has this from version 2."""
    pairs = words - (words >> 1 & 0x55555555)
    nibbles = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    return np.asarray((nibbles + (nibbles >> 4) & 0x0F0F0F0F) * np.uint32(0x01010101) >> 24)
