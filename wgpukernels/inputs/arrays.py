"""Checking array arguments, and placing them on a device."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..runtime.array import DeviceArray, device_for, empty_on_device, location
from ..runtime.device import Device, current_device
from ..runtime.host import Array, empty_on_host
from ..runtime.limits import split
from .foreign import host_array, refuse_masked
from .merged_columns import merged_column
from .places import Place
from .scalars import whole_number

AnyArray = Array | DeviceArray

CHECKED_VALUES = 1 << 22
_NUMPY_REALS = (np.floating, np.integer, np.bool_)
# These have `__float__`, or a subclass that does.
_NOT_REALS = (complex, np.complexfloating, str, np.flexible, np.datetime64, np.timedelta64)


def any_array(name: str, value: ArrayLike) -> AnyArray:
    return value if isinstance(value, DeviceArray) else host_array(name, value)


def real_array(name: str, value: ArrayLike) -> AnyArray:
    """Give a float32 `DeviceArray`, or a host array of a real or bool dtype, not copied if possible."""
    array = any_array(name, value)
    if isinstance(array, DeviceArray):
        if array.dtype != np.float32:
            raise TypeError(f"{name} must hold float32 values, got a DeviceArray of {array.dtype} ids")
        return array
    if array.dtype == object:  # as from a DataFrame with columns of several types
        return _objects_as_float64(name, array)
    if issubclass(array.dtype.type, _NUMPY_REALS) and array.dtype.kind != "m":
        return array
    if not np.can_cast(array.dtype, np.float32):
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array.astype(np.float32)  # bfloat16 and the other small types of ml_dtypes, exactly


def _objects_as_float64(name: str, array: Array) -> Array:
    types = set(map(type, array.flat))
    if bad := {each for each in types if issubclass(each, _NOT_REALS) or not hasattr(each, "__float__")}:
        first = next(number for number, item in enumerate(array.flat) if type(item) in bad)
        where = f" at {Place(name, np.unravel_index(first, array.shape))}" if array.ndim else ""
        raise TypeError(f"{name} must hold real numbers, got {type(array.flat[first]).__name__}{where}")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds an integer past float32's 3.4e38; scale it down") from None
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error


def real_matrix(name: str, value: ArrayLike) -> AnyArray:
    array = real_array(name, value)
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-D, with one vector a row, got shape {array.shape}")
    return array


def real_rows(name: str, value: ArrayLike, dim: int | None = None) -> AnyArray:
    """Give one vector or a matrix of them, `dim` wide if that is given."""
    array = real_array(name, value)
    if array.ndim not in (1, 2) or dim not in (None, array.shape[-1]):
        width = "d" if dim is None else dim
        raise ValueError(f"{name} must have shape ({width},) or (n, {width}), got {array.shape}")
    return array


def check_width(device: Device, **arrays: AnyArray) -> None:
    for name, array in arrays.items():
        if array.shape[-1] > device.max_dim:
            raise ValueError(f"{name} has {array.shape[-1]:,} columns, and the limit is {device.max_dim:,}")


def option_table(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Give a metric's weights or scales as float64."""
    table = np.asarray(real_array(name, value), np.float64)
    if table.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, to match the columns, got {table.shape}")
    return table


def row_widths(dims: ArrayLike, vectors: AnyArray) -> AnyArray:
    widths, (rows, columns) = real_array("dims", dims), vectors.shape
    if widths.shape != (rows,):
        raise ValueError(f"dims must have shape ({rows},), one width for each vector, got {widths.shape}")
    if isinstance(widths, np.ndarray):
        valid = (widths >= 0) & (widths <= columns) & (widths == np.floor(widths))
        if not valid.all():
            row = valid.argmin()
            raise ValueError(f"dims[{row}] is {widths[row]}, and must be a whole number from 0 to {columns}")
    return widths


def check_out(out: object, shape: tuple[int, ...], dtype: np.dtype[Any], **inputs: AnyArray) -> None:
    """Refuse an `out` that cannot take the result, or that would overwrite an input."""
    if not isinstance(out, np.ndarray | DeviceArray):
        raise TypeError(f"out must be a NumPy array or a DeviceArray, got {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    allowed = [dtype, np.dtype(np.float64)] if dtype == np.float32 else [dtype]
    if out.dtype not in allowed:
        raise ValueError(f"out must have dtype {' or '.join(map(str, allowed))}, got {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
    if isinstance(out, np.ndarray):
        refuse_masked(Place("out"), out)
    for name, array in inputs.items():
        if overlap(array, out):
            raise ValueError(f"out shares its memory with {name}; it needs an array of its own")


def overlap(first: AnyArray, second: AnyArray) -> bool:
    if isinstance(first, DeviceArray) and isinstance(second, DeviceArray):
        (storage, words), (other, others) = location(first), location(second)
        return storage is other and max(words.start, others.start) < min(words.stop, others.stop)
    return (
        isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.shares_memory(first, second)
    )


def narrow(name: str, values: Array) -> Array:
    """Convert to float32, refusing a finite value that would become inf."""
    if values.dtype == np.float32:
        return values
    try:
        with np.errstate(all="ignore", over="raise"):
            return values.astype(np.float32, order="C")
    except FloatingPointError:
        largest = np.abs(values[np.isfinite(values)]).max()
        raise ValueError(
            f"{name} holds a value of magnitude {largest}, past float32's 3.4e38; scale it down"
        ) from None


def refuse_non_finite(name: str, array: AnyArray) -> None:
    """Name the first row that holds NaN or inf."""
    if array.dtype.kind != "f":
        return
    matrix = array if array.ndim == 2 else np.asarray(array)[None]
    for part in split(range(len(matrix)), CHECKED_VALUES // max(matrix.shape[1], 1)):
        finite = np.isfinite(np.asarray(matrix[part.start : part.stop])).all(axis=1)
        if not finite.all():
            raise ValueError(f"row {part[finite.argmin()]} of {name} holds NaN or inf")


def flat_values(array: AnyArray, part: slice) -> Array:
    """Give a part of the values in C order. It copies no more than that, whatever the strides."""
    if isinstance(array, DeviceArray):
        storage, words = location(array)
        return np.asarray(DeviceArray(storage, words.start, (array.size,), array.dtype)[part])
    return array.reshape(-1)[part] if array.flags.c_contiguous else array.flat[part]


def empty_result(device: Device | None, shape: tuple[int, ...], dtype: DTypeLike, advice: str) -> AnyArray:
    """Allocate on `device`, or on the host if there is none. `advice` says what to do if it cannot fit."""
    return empty_on_device(device, shape, dtype, advice) if device else empty_on_host(shape, dtype, advice)


def _uploaded(name: str, array: Array) -> DeviceArray:
    """Copy a checked real array to the current device."""
    result = empty_on_device(
        current_device(), array.shape, np.float32, "pass it as a NumPy array", uploaded=True
    )
    storage, _ = location(result)
    row_words = math.prod(array.shape[1:])
    if array.ndim == 0 or row_words > storage.device.limits.staging_words:
        array, row_words = array.reshape(-1), 1
    storage.fill(lambda rows: narrow(name, array[rows]), len(array), row_words)
    return result


def empty(shape: int | Sequence[int]) -> DeviceArray:
    """Make a float32 array on the current device, with whatever values its memory held."""
    lengths = np.ravel(np.array(shape, object))
    sizes = tuple(whole_number("shape", length, 0) for length in lengths)
    return empty_on_device(current_device(), sizes, np.float32, "make a smaller one")


def to_device(x: ArrayLike) -> DeviceArray:
    """Copy an array to the current device as float32. Calls given a `DeviceArray` return one."""
    if isinstance(x, DeviceArray) and device_for(x) is current_device():
        return x
    array = np.asarray(real_array("x", np.asarray(x) if isinstance(x, DeviceArray) else x))
    result = _uploaded("x", array)
    if (column := merged_column(array)) is not None:
        what = f"column {column} of x" if array.ndim > 1 else "x"
        warnings.warn(
            f"float32 merges most of the distinct values in {what}; subtract their offset or rescale them "
            "before to_device, or pass the NumPy array to the call itself",
            stacklevel=2,
        )
    return result
