"""Operands that go to the device with all 64 bits, where float32 would lose what the metric compares."""

from functools import partial

import numpy as np

from ..runtime.host import Array
from .arrays import AnyArray
from .float32_conversion import Shift, is_small_integers, is_wide
from .rows import LabelRows, Rows, Transform, WideRows

_NAN_LABEL = 0x7FF8_0000_0000_0000


def may_round(array: AnyArray) -> bool:
    """Floats are not read to find out, which would take as long as uploading them."""
    return is_wide(array) and not is_small_integers(array)


def wide_rows(arrays: dict[str, AnyArray], *, shifted: bool = True) -> list[Rows]:
    """Give the operands of a formula of exact differences. If `shifted`, they lose any common offset.

    That keeps float32 passes useful on such data, and the differences of integers past 2**53 exact.
    """
    hosts = [np.atleast_2d(each) for each in arrays.values() if isinstance(each, np.ndarray) and each.size]
    shift = Shift.common_to(hosts) if shifted and len(hosts) == len(arrays) else None
    return [
        (WideRows if shift or is_wide(array) else Rows)(name, array, shift) for name, array in arrays.items()
    ]


def label_rows(arrays: dict[str, Array]) -> list[Rows]:
    """Give a left and a right operand whose words are equal, and zero, exactly where the values are."""
    named = list(arrays.items())
    kinds = {array.dtype.kind for array in arrays.values()}

    def labels(side: int) -> Transform:
        if "f" in kinds:
            return partial(_float_labels, side)
        return partial(_integer_labels, mixed_signs=kinds == {"i", "u"})

    return [LabelRows(*named[-side], labels(side)) for side in (0, 1)]


def _float_labels(side: int, rows: Array) -> Array:
    """Adding zero makes both zeros one. NaN equals nothing, so each side gets a NaN of its own."""
    with np.errstate(all="ignore"):
        values = np.add(rows, 0.0, dtype=np.float64, casting="same_kind")
    labels = values.view(np.uint64)
    labels[np.isnan(values)] = _NAN_LABEL + side
    return np.asarray(labels)


def _integer_labels(rows: Array, *, mixed_signs: bool) -> Array:
    """With `mixed_signs`, a value that the other side's type lacks becomes one that it cannot meet."""
    if rows.dtype.kind == "u":
        labels = rows.astype(np.uint64, copy=False)
        return np.minimum(labels, np.uint64(2**63)) if mixed_signs else labels
    labels = rows.astype(np.int64, copy=False)
    return np.maximum(labels, -1) if mixed_signs else labels
