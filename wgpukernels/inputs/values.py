"""Values as the kernels read them when rows do not matter: one run at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..runtime.array import DeviceArray, location
from ..runtime.host import Array
from ..runtime.limits import WORD
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import upload
from ..runtime.submit.launcher import Batch
from .arrays import AnyArray, narrow
from .float32_conversion import is_wide

# Threads share an upload by rows, so a piece of one should have this many.
_ROWS_PER_PIECE = 4


class Conversion(NamedTuple):
    """What host values become as they are uploaded. Several threads may call `convert` at once."""

    dtype: np.dtype[Any]
    convert: Callable[[Array], Array]

    @classmethod
    def to_float32(cls, name: str) -> "Conversion":
        return cls(np.dtype(np.float32), partial(narrow, name))

    @classmethod
    def exact(cls, name: str, array: AnyArray) -> "Conversion":
        """To float32 if that holds the array's type, and otherwise to that type, of 64 bits at most."""
        if not is_wide(array):
            return cls.to_float32(name)
        dtype = np.dtype(f"{array.dtype.kind}{min(array.dtype.itemsize, 8)}")
        return cls(dtype, partial(_cast, name, dtype))

    @property
    def wide(self) -> bool:
        return bool(self.dtype != np.float32)

    @property
    def words(self) -> int:
        return self.dtype.itemsize // WORD


def _cast(name: str, dtype: np.dtype[Any], values: Array) -> Array:
    try:
        with np.errstate(all="ignore", over="raise"):
            return values.astype(dtype, copy=False)
    except FloatingPointError:
        raise ValueError(f"{name} holds a value past float64's 1.8e308; scale it down") from None


def stage_values(batch: Batch, name: str, array: AnyArray, rows: range, columns: range) -> Span:
    """Give whole rows along an array's last axis, or some columns of one row, as one run of float32."""
    return stage_run(batch, array, run_of(rows, columns, array.shape[-1]), Conversion.to_float32(name))


def run_of(rows: range, columns: range, length: int) -> range:
    """Give the places of whole rows of this length, or of some columns of one row."""
    return range(rows[0] * length + columns.start, rows[-1] * length + columns.stop)


def stage_run(batch: Batch, array: AnyArray, run: range, conversion: Conversion) -> Span:
    """Give the values at these places, counted in C order. They must fit a page."""
    if isinstance(array, DeviceArray):
        storage, words = location(array)
        return storage.window(batch, words[run.start : run.stop])
    return stage_runs(batch, array, [run], conversion)


def stage_runs(batch: Batch, array: AnyArray, runs: list[range], conversion: Conversion) -> Span:
    """Copy several runs to new memory, end to end."""
    allocate = batch.scratch if isinstance(array, DeviceArray) else batch.upload_target
    joined, done = allocate(sum(map(len, runs)) * conversion.words), 0
    longest_row = batch.device.limits.staging_words // (_ROWS_PER_PIECE * conversion.words)
    for run in runs:
        if isinstance(array, DeviceArray):
            batch.copy(stage_run(batch, array, run, conversion), joined._replace(offset=done))
            done += len(run)
            continue
        for view in _views(array, run, longest_row):
            row_words = view.size // len(view) * conversion.words
            read = partial(_converted, conversion, view)
            upload(batch, read, range(len(view)), row_words, joined._replace(offset=done))
            done += len(view) * row_words
    return joined


def _converted(conversion: Conversion, view: Array, rows: slice) -> Array:
    return conversion.convert(view[rows])


def _views(array: Array, run: range, longest_row: int) -> Iterator[Array]:
    """Cover a run with slices of the array. `reshape` would copy the whole of a strided one."""
    if array.flags.c_contiguous or array.ndim == 1:
        yield array.reshape(-1)[run.start : run.stop]
        return
    row_size = array.size // len(array)
    while run:
        row, skipped = divmod(run.start, row_size)
        if not skipped and row_size <= min(len(run), longest_row):
            whole = len(run) // row_size
            yield array[row : row + whole]
            run = run[whole * row_size :]
        else:
            part = range(row_size)[skipped : skipped + len(run)]
            yield from _views(array[row], part, longest_row)
            run = run[len(part) :]
