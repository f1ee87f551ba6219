"""Checking the ids that users give."""

from collections.abc import Set

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.host import Array

MAX_ID = 2**63 - 1


def _collected(ids: ArrayLike) -> Array:
    """Also take sets, a dictionary's keys, and columns of Python integers."""
    array = np.asarray(list(ids) if isinstance(ids, Set) else ids)
    return np.asarray(array.tolist()) if array.dtype == object else array


def id_array(name: str, value: ArrayLike) -> Array:
    """Give one id, or any collection of them, as int64."""
    ids = _collected(value)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers from 0 to 2**63 - 1, got dtype {ids.dtype}")
    if ids.ndim > 1:
        raise ValueError(f"{name} must be 1-D, got shape {ids.shape}")
    if (bad := ids[(ids < 0) | (ids > MAX_ID)]).size:
        raise ValueError(f"{name} must be from 0 to 2**63 - 1, got {bad[0]}")
    return ids.astype(np.int64)


def allowed_ids(allow: ArrayLike) -> Array:
    """Give a filter's ids as 1-D int64. Any integer is taken, since unknown ids are ignored."""
    ids = _collected(allow)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"allow must be an array of integer ids, got dtype {ids.dtype}")
    if ids.ndim > 1:
        raise ValueError(f"allow must be 1-D, since it applies to every query, got shape {ids.shape}")
    return ids.astype(np.int64).reshape(-1)
