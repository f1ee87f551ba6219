"""Refusing wide values past float32's range, with no sweep over input that has none."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.rows import Rows, WideRows
from ..tiles.layout import Layout


@contextmanager
def range_checked_afterwards(operands: list[Rows], layout: Layout, out: AnyArray) -> Iterator[None]:
    """Kernels take such a value for inf, which then shows in its row's distance from any finite row."""
    wide = [rows for rows in operands if isinstance(rows, WideRows)]
    on_host = isinstance(out, np.ndarray) and not any(rows.resident for rows in operands)
    if not (wide and on_host and all(np.isfinite(rows.read(slice(1))).all() for rows in operands)):
        yield
        return
    for rows in wide:
        rows.checks_range = False
    yield
    found = np.asarray(out)
    matrix = found[None, : operands[0].count - 1] if layout.condensed else np.atleast_2d(found)
    if not (np.isfinite(matrix[0]).all() and np.isfinite(matrix[:, 0]).all()):
        for rows in wide:
            rows.refuse_out_of_range()
