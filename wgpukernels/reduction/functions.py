"""The public reductions: sums, extremes, norms and measures of how far two arrays differ.

In this file `sum`, `min` and `max` hide Python's own.
"""

import math
import sys
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array, refuse_non_finite
from ..inputs.float32_conversion import is_wide
from ..inputs.row_checks import refuse_first
from ..inputs.scalars import non_negative, whole_number
from ..runtime.array import device_for
from ..runtime.flags import flag
from ..runtime.submit.launcher import Batch
from . import fold
from .axis import MAXIMA, MINIMA, SUMS, AxisReduction, reduce_axes
from .feeding import check_count, feed_of

DEFAULT_EPSILON = 1e-10
LEAST_EPSILON = 2.0**-126  # some drivers take anything smaller as zero


@overload
def sum(x: ArrayLike, axis: None = None) -> float: ...
@overload
def sum(x: ArrayLike, axis: int) -> AnyArray: ...
def sum(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Add up all the values of an array, or those along an axis.

    Parameters
    ----------
    x : array_like or DeviceArray
        float64, and integers of 32 bits or more, are added in float64.
    axis : int, optional
        The axis to add along.

    Returns
    -------
    float or array
        With an `axis`, a float32 array, which is on the device if `x` is.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.sum([1.7e9 + 30, -1.7e9])
    30.0
    """
    if axis is None:
        return _whole(fold.SUM, SUMS, x)
    sums = _along(SUMS, x, axis)
    with np.errstate(all="ignore"):
        return sums.astype(np.float32, copy=False) if isinstance(sums, np.ndarray) else sums


@overload
def min(x: ArrayLike, axis: None = None) -> float: ...
@overload
def min(x: ArrayLike, axis: int) -> AnyArray: ...
def min(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Find the least value of an array, or the least values along an axis.

    Parameters
    ----------
    x : array_like or DeviceArray
        If any of the values compared is NaN, so is the result.
    axis : int, optional
        The axis to compare along.

    Returns
    -------
    float, int or array
        The value, unrounded: an integer that no float holds comes as an int. With an `axis`, an array that is
        on the device if `x` is. It keeps the dtype of float64 and of 32- or 64-bit integers, and is otherwise
        float32.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.min([[4, 2], [3, 5]])
    2.0
    >>> wk.min([[4, 2], [3, 5]], axis=0).tolist()
    [3, 2]
    """
    return _whole(fold.MIN, MINIMA, x) if axis is None else _along(MINIMA, x, axis)


@overload
def max(x: ArrayLike, axis: None = None) -> float: ...
@overload
def max(x: ArrayLike, axis: int) -> AnyArray: ...
def max(x: ArrayLike, axis: int | None = None) -> float | AnyArray:
    """Find the greatest value of an array, or the greatest values along an axis.

    Parameters
    ----------
    x : array_like or DeviceArray
        If any of the values compared is NaN, so is the result.
    axis : int, optional
        The axis to compare along.

    Returns
    -------
    float, int or array
        The value, unrounded: an integer that no float holds comes as an int. With an `axis`, an array that is
        on the device if `x` is. It keeps the dtype of float64 and of 32- or 64-bit integers, and is otherwise
        float32.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.max([[4, 2], [3, 5]])
    5.0
    >>> wk.max([[4, 2], [3, 5]], axis=0).tolist()
    [4, 5]
    """
    return _whole(fold.MAX, MAXIMA, x) if axis is None else _along(MAXIMA, x, axis)


def frobenius_norm(x: ArrayLike, *, squared: bool = False) -> float:
    """Measure the size of an array, as the square root of the sum of its squared values.

    Parameters
    ----------
    x : array_like or DeviceArray
        Of any shape.
    squared : bool
        Whether to give the sum itself, with no root.

    Returns
    -------
    float

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.frobenius_norm([[1, 2], [2, 4]])
    5.0
    """
    squares = _reduce(fold.SQUARES, _checked(x=x))
    return squares if flag("squared", squared) else math.sqrt(squares)


def max_abs_diff(a: ArrayLike, b: ArrayLike) -> float:
    """Find the largest difference between two arrays.

    Parameters
    ----------
    a, b : array_like or DeviceArray
        Arrays of one shape. float64 and integer values are subtracted before they are rounded.

    Returns
    -------
    float
        The largest |a - b|.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.max_abs_diff([0, 1.7e9], [0, 1.7e9 + 30])
    30.0
    """
    return _reduce(fold.LARGEST_DIFFERENCE, _checked(a=a, b=b))


def reconstruction_error(v: ArrayLike, wh: ArrayLike) -> float:
    """Measure how far an approximation `wh` is from `v`, by squared differences.

    Parameters
    ----------
    v, wh : array_like or DeviceArray
        Arrays of one shape. float64 and integer values are subtracted before they are rounded.

    Returns
    -------
    float
        The sum of (v - wh)², with no root and no half.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.reconstruction_error([0, 1.7e9], [0, 1.7e9 + 30])
    900.0
    """
    return _reduce(fold.SQUARED_DIFFERENCES, _checked(v=v, wh=wh))


def kl_divergence(v: ArrayLike, wh: ArrayLike, *, epsilon: float = DEFAULT_EPSILON) -> float:
    """Measure how far an approximation `wh` is from `v`, by the generalized Kullback-Leibler divergence.

    Parameters
    ----------
    v, wh : array_like or DeviceArray
        Arrays of one shape, with no negative value.
    epsilon : float
        Added to every value of both, so that a zero in `wh` gives a finite term.

    Returns
    -------
    float
        The sum of v log(v / wh) - v + wh.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> round(wk.kl_divergence([1, 2], [2, 1]), 4)
    0.6931
    """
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


def _whole(of_float32: fold.Reduction, of_wide: AxisReduction, x: ArrayLike) -> float:
    array = real_array("x", x)
    if not is_wide(array) or not array.size:
        return _reduce(of_float32, {"x": array})
    batch = Batch(device_for(array))
    check_count(batch.device.limits, "x", array)
    value: float = np.asarray(reduce_axes(batch, of_wide, "x", array, range(array.ndim))).item()
    return float(value) if float(value) == value else value


def _reduce(reduction: fold.Reduction, arrays: dict[str, AnyArray], *, epsilon: float = 0.0) -> float:
    name, first = next(iter(arrays.items()))
    batch = Batch(device_for(*arrays.values()))
    if not first.size:
        if reduction.degree:
            return 0.0
        raise ValueError(f"{name} is empty, with shape {first.shape}, so it has no least or greatest value")
    check_count(batch.device.limits, name, first)
    return fold.reduce(batch, reduction, feed_of(batch, arrays), epsilon)


def refuse_unless_finite(name: str, array: AnyArray) -> None:
    """As `refuse_non_finite`, but rows on the device are downloaded only if they may be at fault."""
    if isinstance(array, np.ndarray) or not math.isfinite(frobenius_norm(array)):
        refuse_non_finite(name, array)
