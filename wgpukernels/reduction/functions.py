"""The public reductions. Three of them hide Python's own names in this file."""

import math
import sys
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.float32_conversion import is_wide
from ..inputs.row_checks import refuse_first
from ..inputs.scalars import non_negative, whole_number
from ..runtime.array import device_for
from ..runtime.flags import flag
from ..runtime.launcher import Batch
from . import fold
from .axis import MAXIMA, MINIMA, SUMS, AxisReduction, reduce_axes
from .feeding import check_count, common_shift, feed_of

DEFAULT_EPSILON = 1e-10
LEAST_EPSILON = 2.0**-126  # some drivers take anything smaller as zero


@overload
def sum(x: ArrayLike, axis: None = None) -> float: ...
@overload
def sum(x: ArrayLike, axis: int) -> AnyArray: ...
def sum(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Add up all the values of an array, or give the float32 sums along `axis`."""
    return _reduce(fold.SUM, _checked(x=x)) if axis is None else _along(SUMS, x, axis)


@overload
def min(x: ArrayLike, axis: None = None) -> float: ...
@overload
def min(x: ArrayLike, axis: int) -> AnyArray: ...
def min(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Give the least value of an array, or an array of those along `axis`. NaN wins.

    Values are exact: an integer that no float holds is an int, and wide input keeps its dtype along an axis.
    """
    return _extreme(fold.MIN, MINIMA, x) if axis is None else _along(MINIMA, x, axis)


@overload
def max(x: ArrayLike, axis: None = None) -> float: ...
@overload
def max(x: ArrayLike, axis: int) -> AnyArray: ...
def max(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Give the greatest value of an array, or an array of those along `axis`. NaN wins.

    Values are exact: an integer that no float holds is an int, and wide input keeps its dtype along an axis.
    """
    return _extreme(fold.MAX, MAXIMA, x) if axis is None else _along(MAXIMA, x, axis)


def frobenius_norm(x: ArrayLike, *, squared: bool = False) -> float:
    """Give the root of the sum of all squared values, or with `squared` that sum."""
    squares = _reduce(fold.SQUARES, _checked(x=x))
    return squares if flag("squared", squared) else math.sqrt(squares)


def max_abs_diff(a: ArrayLike, b: ArrayLike) -> float:
    """Give the largest |a - b| of two arrays of one shape."""
    return _reduce(fold.LARGEST_DIFFERENCE, _checked(a=a, b=b), shifting=True)


def reconstruction_error(v: ArrayLike, wh: ArrayLike) -> float:
    """Give the sum of (v - wh)², with no root and no half."""
    return _reduce(fold.SQUARED_DIFFERENCES, _checked(v=v, wh=wh), shifting=True)


def kl_divergence(v: ArrayLike, wh: ArrayLike, *, epsilon: float = DEFAULT_EPSILON) -> float:
    """Give the sum of v log(v / wh) - v + wh, with `epsilon` added to both. Neither may be negative."""
    arrays = _checked(v=v, wh=wh)
    rounded = non_negative("epsilon", epsilon)
    if epsilon and rounded < LEAST_EPSILON:
        raise ValueError(f"epsilon must be 0, or at least float32's {LEAST_EPSILON:.2g}, got {epsilon}")
    result = _reduce(fold.DIVERGENCE, arrays, epsilon=rounded)
    if math.isnan(result):
        for name, array in arrays.items():
            refuse_first(name, array, lambda values: values < 0, "at least 0")
    return result


def _checked(**values: ArrayLike) -> dict[str, AnyArray]:
    arrays = {name: real_array(name, value) for name, value in values.items()}
    shapes = [array.shape for array in arrays.values()]
    if shapes[0] != shapes[-1]:
        raise ValueError(f"{' and '.join(arrays)} must have the same shape, got {shapes[0]} and {shapes[-1]}")
    return arrays


def _along(reduction: AxisReduction, x: ArrayLike, axis: int) -> AnyArray:
    array = real_array("x", x)
    axis = whole_number("axis", axis, -sys.maxsize)
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"axis is {axis}, and x, with shape {array.shape}, has no such axis")
    if not array.shape[axis] and not reduction.adds:
        raise ValueError(
            f"axis {axis} of x is empty, in shape {array.shape}, so it has no least or greatest value"
        )
    batch, axis = Batch(device_for(array)), axis % array.ndim
    check_count(batch.device.limits, "x", array)
    return reduce_axes(batch, reduction, "x", array, range(axis, axis + 1))


def _extreme(of_float32: fold.Reduction, of_wide: AxisReduction, x: ArrayLike) -> float:
    array = real_array("x", x)
    if not is_wide(array) or not array.size:
        return _reduce(of_float32, {"x": array})
    batch = Batch(device_for(array))
    check_count(batch.device.limits, "x", array)
    value: float = np.asarray(reduce_axes(batch, of_wide, "x", array, range(array.ndim))).item()
    return float(value) if float(value) == value else value


def _reduce(
    reduction: fold.Reduction, arrays: dict[str, AnyArray], *, shifting: bool = False, epsilon: float = 0.0
) -> float:
    name, first = next(iter(arrays.items()))
    batch = Batch(device_for(*arrays.values()))
    if not first.size:
        if reduction.degree:
            return 0.0
        raise ValueError(f"{name} is empty, with shape {first.shape}, so it has no least or greatest value")
    check_count(batch.device.limits, name, first)
    shift = common_shift(*arrays.values()) if shifting else None
    return fold.reduce(batch, reduction, feed_of(batch, arrays, shift), epsilon)
