"""Checking arguments that are single numbers or names."""

import math
import operator
from numbers import Real
from typing import Any

import numpy as np

from .foreign import host_array

_ADDED_DTYPE = 2  # `isbuiltin` of a dtype that another library adds to NumPy


def unwrapped(name: str, value: Any) -> Any:
    """Give the number in a 0-D array or tensor, or in a scalar such as bfloat16's."""
    if isinstance(value, Real) or getattr(value, "ndim", None) != 0:
        return value
    array = host_array(name, value)
    return array.item() if array.dtype.isbuiltin == _ADDED_DTYPE else array[()]


def real_number(name: str, value: Any) -> float:
    """Round a number to float32."""
    value = unwrapped(name, value)
    if not isinstance(value, Real) or isinstance(value, np.timedelta64):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    try:
        with np.errstate(all="ignore"):
            return float(np.float32(float(value)))
    except OverflowError:
        raise ValueError(f"{name} is an integer past any float") from None


def threshold(name: str, value: Any) -> float:
    number = real_number(name, value)
    if math.isnan(number):
        raise ValueError(f"{name} is NaN, which nothing can be compared with")
    return number


def non_negative(name: str, value: Any) -> float:
    number = real_number(name, value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {value}")
    return number


def factor(name: str, value: Any) -> float:
    """Give a finite number of at least 1, unrounded."""
    if isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a number, got bool")
    if not 1 <= real_number(name, value) < math.inf:
        raise ValueError(f"{name} must be finite and at least 1, got {value}")
    return float(unwrapped(name, value))


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def positive_int(name: str, value: Any) -> int:
    return whole_number(name, value, 1)


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    value = unwrapped(name, value)
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or hasattr(value, "__len__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if (number := operator.index(value)) < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,}, got {number:,}")
    return number
