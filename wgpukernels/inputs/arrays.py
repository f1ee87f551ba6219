"""Checking array arguments, and placing them on a device."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..runtime.array import DeviceArray, device_for, empty_on_device, location, reshaped
from ..runtime.device import Device, current_device
from ..runtime.host import Array, empty_on_host
from ..runtime.limits import WORD, split
from .foreign import host_array, refuse_masked
from .places import Place
from .rounding import FLOAT64_WHOLE, has_large, refuse_spoilt
from .scalars import whole_number

AnyArray = Array | DeviceArray

CHECKED_VALUES = 1 << 22
_NUMPY_REALS = (np.floating, np.integer, np.bool_)
# Types that are not real numbers, although they or their subclasses have `__float__`.
_NOT_REALS = (complex, np.complexfloating, str, np.flexible, np.datetime64, np.timedelta64)


def any_array(name: str, value: ArrayLike) -> AnyArray:
    return value if isinstance(value, DeviceArray) else host_array(name, value)


def real_array(name: str, value: ArrayLike) -> AnyArray:
    """Read an argument as an array of real numbers, with no copy if possible.

    The result is a float32 `DeviceArray`, or a host array of a real or bool dtype.
    """
    array = any_array(name, value)
    if isinstance(array, DeviceArray):
        if array.dtype != np.float32:
            raise TypeError(
                f"{name} must hold float32 values, got a DeviceArray of {array.dtype} ids; "
                f"pass np.asarray({name}) to use them as values"
            )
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


def real_matrices(**values: ArrayLike) -> dict[str, AnyArray]:
    """Read the operands of all pairs of rows by their names: two matrices of one width, or a single one."""
    arrays = {name: real_matrix(name, value) for name, value in values.items()}
    shapes = [array.shape for array in arrays.values()]
    if shapes[0][1] != shapes[-1][1]:
        raise ValueError(
            f"{' and '.join(arrays)} must have the same number of columns, "
            f"got shapes {shapes[0]} and {shapes[-1]}"
        )
    return arrays


def real_rows(name: str, value: ArrayLike, dim: int | None = None) -> AnyArray:
    """Read an argument as one vector or a matrix of them, which must be `dim` wide if that is given."""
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
    """Raise `ValueError` if the array holds NaN or inf, naming the first such row."""
    if array.dtype.kind != "f":
        return
    matrix = array if array.ndim == 2 else np.asarray(array)[None]
    for part in split(range(len(matrix)), CHECKED_VALUES // max(matrix.shape[1], 1)):
        finite = np.isfinite(np.asarray(matrix[part.start : part.stop])).all(axis=1)
        if not finite.all():
            raise ValueError(f"row {part[finite.argmin()]} of {name} holds NaN or inf")


def flat_values(array: AnyArray, part: slice) -> Array:
    """Give a slice of the flattened array, in C order. Only that slice is copied, whatever the strides."""
    if isinstance(array, DeviceArray):
        return np.asarray(reshaped(array, (array.size,))[part])
    return array.reshape(-1)[part] if array.flags.c_contiguous else array.flat[part]


def empty_result(device: Device | None, shape: tuple[int, ...], dtype: DTypeLike, advice: str) -> AnyArray:
    """Allocate on `device`, or on the host if there is none. `advice` says what to do if it cannot fit."""
    return empty_on_device(device, shape, dtype, advice) if device else empty_on_host(shape, dtype, advice)


def _uploaded(array: Array, dtype: DTypeLike, convert: Callable[[Array], Array]) -> DeviceArray:
    """Copy an array to the current device. Several threads may `convert` its rows to `dtype` at once."""
    result = empty_on_device(current_device(), array.shape, dtype, "pass it as a NumPy array", uploaded=True)
    storage, _ = location(result)
    words = result.dtype.itemsize // WORD
    row_words = math.prod(array.shape[1:]) * words
    if array.ndim == 0 or row_words > storage.device.limits.staging_words:
        array, row_words = array.reshape(-1), words
    storage.fill(lambda rows: convert(array[rows]), len(array), row_words)
    return result


def empty(shape: int | Sequence[int]) -> DeviceArray:
    """Allocate a float32 array on the current device, for a `Kernel` or an `out=` to fill.

    Parameters
    ----------
    shape : int or sequence of int

    Returns
    -------
    DeviceArray
        It starts with whatever values its memory held.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> out = wk.empty((1, 2))
    >>> wk.sum(wk.cdist([[0]], [[3], [4]], "cityblock", out=out))
    7.0
    """
    lengths = np.ravel(np.array(shape, object))
    sizes = tuple(whole_number("shape", length, 0) for length in lengths)
    return empty_on_device(current_device(), sizes, np.float32, "make a smaller one")


def to_device(x: ArrayLike, dtype: DTypeLike | None = None) -> DeviceArray:
    """Copy an array to the current device, so that calls need not upload it again.

    A call that is given a `DeviceArray` returns its arrays on the device too.

    Parameters
    ----------
    x : array_like or DeviceArray
        Real numbers, of any shape.
    dtype : {None, "float32", "int64"}
        None gives float32, unless that would spoil the values; a `DeviceArray` keeps its type.
        "float32" always rounds. "int64" keeps whole numbers exactly, for use as ids.

    Returns
    -------
    DeviceArray
        The copy, or `x` itself if it is on the current device and has that type.

    Raises
    ------
    ValueError
        With no `dtype`, if float32 would change an integer, or would merge the values of a column with a
        large offset, such as Unix times. With "int64", if a value is not a whole number that it holds.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> import numpy as np
    >>> store = wk.to_device([[0.5, 1.0], [2.0, 3.0]])
    >>> np.asarray(store[wk.to_device([1], dtype="int64")]).tolist()
    [[2.0, 3.0]]
    """
    wanted = None if dtype is None else _device_dtype(dtype)
    if isinstance(x, DeviceArray):
        wanted = wanted or x.dtype.name
        if wanted == x.dtype.name and device_for(x) is current_device():
            return x
    array = host_array("x", x)
    if wanted == "int64":
        if array.dtype == object:  # Python's integers must not pass through float64
            array = host_array("x", array.tolist())
        return _uploaded(np.asarray(real_array("x", array)), np.int64, _as_int64)
    array = np.asarray(real_array("x", array))
    is_checked, large = not wanted and array.size and not np.can_cast(array.dtype, np.float32), []

    def narrowed(rows: Array) -> Array:
        rows = narrow("x", rows)
        if is_checked:
            large.append(has_large(rows))
        return rows

    result = _uploaded(array, np.float32, narrowed)
    if is_checked:
        refuse_spoilt("x", array, large=any(large))
    return result


def _device_dtype(dtype: DTypeLike) -> str:
    with suppress(TypeError, ValueError):
        if (name := np.dtype(dtype).name) in ("float32", "int64"):
            return name
    raise ValueError(f"dtype must be None, 'float32' or 'int64', got {dtype!r}")


def _as_int64(values: Array) -> Array:
    """Convert whole numbers to int64, and refuse any value that would change.

    A float past 2**53 is refused too, since it may be an integer that was rounded already.
    """
    if not np.can_cast(values.dtype, np.int64):
        if values.dtype.kind == "f":
            fits = (values == np.floor(values)) & (np.abs(values) < np.float64(FLOAT64_WHOLE))
        else:
            fits = values < 2**63
        if not fits.all():
            raise ValueError(
                f"x holds {values[~fits][0]}, and dtype='int64' needs whole numbers below 2**63 in "
                "magnitude, or below 2**53 if they come as floats"
            )
    return values.astype(np.int64, copy=False)
