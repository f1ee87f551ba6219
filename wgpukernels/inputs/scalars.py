"""Checking arguments that are single numbers or names."""

import math
import operator
from numbers import Real
from typing import Any

import numpy as np

from ..runtime.array import DeviceArray


def real_number(name: str, value: Any) -> float:
    """Round a number to float32."""
    if isinstance(value, np.ndarray | DeviceArray) and value.ndim == 0:
        value = np.asarray(value)[()]
    if not isinstance(value, Real):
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


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def positive_int(name: str, value: Any) -> int:
    return whole_number(name, value, 1)


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) > 0:
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)
