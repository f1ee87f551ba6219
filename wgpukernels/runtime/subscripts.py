"""Checking what is between a `DeviceArray`'s square brackets."""

from numbers import Integral
from typing import Any

import numpy as np

from .errors import DeviceError
from .host import Array


def is_number(key: object) -> bool:
    """Tell whether `key` is one integer, perhaps as a 0-D array."""
    if isinstance(key, Integral):
        return not isinstance(key, bool)
    return getattr(key, "ndim", None) == 0 and _as_array(key).dtype.kind in "iu"


def position(key: Any, length: int, axis: int) -> int:
    number = int(key)
    if not -length <= number < length:
        raise _out_of_range(number, length, axis)
    return number % length


def chosen_rows(key: object, shape: tuple[int, ...], axis: int) -> tuple[Array, int]:
    """Turn a subscript of ids or a mask into row numbers.

    Also give how many leading axes of `shape` it indexes, since a mask may cover several.
    """
    ids = _as_array(key)
    if ids.dtype == bool and ids.ndim:
        if ids.shape != shape[: ids.ndim]:
            raise IndexError(f"a mask of shape {ids.shape} does not fit a DeviceArray of shape {shape}")
        return np.flatnonzero(ids), ids.ndim
    if not ids.size:
        return np.empty(ids.shape, np.int64), 1
    if ids.dtype.kind not in "iu":
        what = f"{type(key).__name__} of {ids.dtype}" if ids.ndim else repr(key)
        raise unsupported(what + " (to_device keeps ids with dtype='int64')" * (ids.dtype == np.float32))
    least, greatest = int(ids.min()), int(ids.max())
    for number in (least, greatest):
        position(number, shape[0], axis)
    rows = ids.astype(np.int64, copy=False)
    return (rows % shape[0] if least < 0 else rows), 1


def unsupported(what: str) -> TypeError:
    return TypeError(
        f"a DeviceArray takes integers, and then a slice of rows with step 1, ids or a mask, got {what}; "
        "index np.asarray(array) for anything else"
    )


def _out_of_range(number: int, length: int, axis: int) -> IndexError:
    if axis:
        return IndexError(f"index {number} is out of range for axis {axis} of a DeviceArray, {length} long")
    return IndexError(f"row {number} is out of range for a DeviceArray of {length} rows")


def _as_array(key: object) -> Array:
    if _has_masked(key):
        raise ValueError("a DeviceArray's ids have masked entries; fill them or leave them out")
    try:
        return np.asarray(key)
    except (DeviceError, MemoryError):
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise unsupported(f"a {type(key).__name__} that is no array of ids ({error})") from error


def _has_masked(key: object) -> bool:
    if isinstance(key, list | tuple):
        return not set(map(type, key)) <= {int} and any(map(_has_masked, key))
    return bool(np.count_nonzero(getattr(key, "_mask", False)))
