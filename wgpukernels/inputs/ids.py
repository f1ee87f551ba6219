"""Checking the ids that users give."""

from collections.abc import Collection, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.host import Array
from .foreign import host_array

MAX_ID = 2**63 - 1

_MASK_ADVICE = "pass the ids that it marks: np.flatnonzero(mask), if the ids are row numbers"


def _collected(name: str, ids: ArrayLike) -> Array:
    """Also take sets, a dictionary's keys, and columns of Python integers."""
    array = host_array(name, list(ids) if isinstance(ids, Set) else ids)
    if not array.size:
        return np.empty(array.shape, np.int64)
    return host_array(name, array.tolist()) if array.dtype == object else array


def id_array(name: str, value: ArrayLike, mask_lengths: Collection[int] = ()) -> Array:
    """Give one id, or any collection of them, as int64. `mask_lengths` are as for `filter_ids`."""
    ids = _collected(name, value)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers from 0 to 2**63 - 1, got dtype {ids.dtype}")
    if ids.ndim > 1:
        raise ValueError(f"{name} must be 1-D, got shape {ids.shape}")
    if (bad := ids[(ids < 0) | (ids > MAX_ID)]).size:
        raise ValueError(f"{name} must be from 0 to 2**63 - 1, got {bad[0]}")
    _check_not_mask(name, ids, mask_lengths)
    return ids.astype(np.int64)


def ids_for_rows(ids: ArrayLike, rows: int) -> Array:
    """Read the ids that come with so many new rows."""
    given = id_array("ids", ids).reshape(-1)
    if len(given) != rows:
        raise ValueError(f"ids must have one id for each of the {rows:,} rows of x, got {len(given):,}")
    return given


def whole_numbers(name: str, value: ArrayLike) -> Array:
    """Give a 1-D array of counts or row numbers as int64, with no copy if possible."""
    numbers = _collected(name, value)
    if numbers.dtype.kind not in "iub":
        raise TypeError(f"{name} must hold integers, got dtype {numbers.dtype}")
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be 1-D, got shape {numbers.shape}")
    if (narrowed := numbers.astype(np.int64, copy=False)).min(initial=0) < 0:
        place = int(narrowed.argmin())
        raise ValueError(f"{name}[{place}] is {numbers[place]}, and must be from 0 to 2**63 - 1")
    return narrowed


def check_distinct(ids: Array, detail: str = "") -> None:
    """Refuse int64 ids that could not each name one row. `detail` ends the message for one that repeats."""
    ordered = np.sort(ids)
    if len(ordered) and ordered[0] < 0:
        raise ValueError(f"it has the id {ordered[0]}; ids must be from 0 to 2**63 - 1")
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise ValueError(f"the id {repeated[0]} appears more than once{detail}")


def filter_ids(name: str, value: ArrayLike, mask_lengths: Collection[int] = ()) -> Array:
    """Give a filter's ids as 1-D int64. Any integer is taken, since unknown ids are ignored.

    `mask_lengths` are the lengths that a mask of the index's rows could have.
    """
    ids = _collected(name, value)
    if ids.dtype == bool:
        raise _mask_error(name, ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an array of integer ids, got dtype {ids.dtype}")
    if ids.ndim > 1:
        raise ValueError(f"{name} must be 1-D, got shape {ids.shape}")
    _check_not_mask(name, ids, mask_lengths)
    return ids.astype(np.int64).reshape(-1)


def per_query(name: str, value: Any, queries: int) -> list[Any] | None:
    """Give a filter's entry for each query, or None if it is one for them all."""
    dtype = getattr(value, "dtype", None)
    if getattr(value, "ndim", 1) > 1:
        entries = list(host_array(name, value))
    elif isinstance(value, Sequence) or (getattr(dtype, "hasobject", False) and value.ndim):
        # A list of another length is wrong unless it is flat, so its first entry tells enough.
        if all(map(_is_one_id, islice(value, queries if len(value) == queries else 1))):
            return None
        entries = list(value)
    else:
        return None
    if len(entries) != queries:
        raise ValueError(
            f"{name} must be 1-D, to apply to every query, or have one entry for each of the {queries:,} "
            f"queries; it has {len(entries):,}"
        )
    return entries


def _is_one_id(item: object) -> bool:
    """Strings and floats count too, so that `filter_ids` refuses them."""
    return np.isscalar(item) or getattr(item, "ndim", None) == 0


def _check_not_mask(name: str, ids: Array, mask_lengths: Collection[int]) -> None:
    """Refuse a 0 or 1 for each of three rows or more. As ids they would repeat, so a mask is meant."""
    if ids.size > 2 and ids.size in mask_lengths and ids.max() <= 1 and ids.min() >= 0:
        raise _mask_error(name, ids, "; if they are the ids 0 and 1, list each once")


def _mask_error(name: str, mask: Array, detail: str = "") -> TypeError:
    return TypeError(
        f"{name} must be an array of integer ids, got dtype {mask.dtype} as a mask; {_MASK_ADVICE}{detail}"
    )
