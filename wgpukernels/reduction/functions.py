"""The public reductions. Three of them hide Python's own names in this file."""

import math

from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.row_checks import refuse_first
from ..inputs.scalars import non_negative
from ..runtime.array import device_for
from ..runtime.launcher import Batch
from . import fold
from .feeding import common_shift, feed_of

DEFAULT_EPSILON = 1e-10
LEAST_EPSILON = 2.0**-126  # some drivers take anything smaller as zero


def sum(x: ArrayLike) -> float:
    """Add up all the values of an array."""
    return _reduce(fold.SUM, _checked(x=x))


def min(x: ArrayLike) -> float:
    """Give the least value of an array, or NaN if it holds one."""
    return _reduce(fold.MIN, _checked(x=x))


def max(x: ArrayLike) -> float:
    """Give the greatest value of an array, or NaN if it holds one."""
    return _reduce(fold.MAX, _checked(x=x))


def frobenius_norm(x: ArrayLike, *, squared: bool = False) -> float:
    """Give the root of the sum of all squared values, or with `squared` that sum."""
    squares = _reduce(fold.SQUARES, _checked(x=x))
    return squares if squared else math.sqrt(squares)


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


def _reduce(
    reduction: fold.Reduction, arrays: dict[str, AnyArray], *, shifting: bool = False, epsilon: float = 0.0
) -> float:
    name, first = next(iter(arrays.items()))
    batch = Batch(device_for(*arrays.values()))
    if not first.size:
        if reduction.degree:
            return 0.0
        raise ValueError(f"{name} is empty, with shape {first.shape}, so it has no least or greatest value")
    shift = common_shift(*arrays.values()) if shifting else None
    return fold.reduce(batch, reduction, feed_of(batch, arrays, shift), epsilon)
