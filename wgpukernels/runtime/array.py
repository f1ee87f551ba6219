"""Arrays that stay on the device."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .device import Device, current_device
from .errors import DeviceError, DeviceLostError
from .host import Array, empty_on_host
from .limits import WORD, format_bytes
from .memory.gather import gather
from .memory.storage import Storage
from .submit.launcher import Batch
from .subscripts import chosen_rows, is_number, position, unsupported


class DeviceArray:
    """An array that stays on a GPU, so that calls need not upload or download it.

    It holds float32 values or int64 ids, in row-major order. Get one from `to_device` or `empty`, or as the
    result of a call that was given one.

    `np.asarray(a)` downloads it. `a[i]` and `a[i:j]` are views that share its memory, `a[i, j]` of a matrix
    is a NumPy scalar, and `a[ids]` copies rows on the device. A comparison gives a NumPy bool array.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> import numpy as np
    >>> a = wk.to_device([[1, 2], [3, 4], [5, 6]])
    >>> a[1:].shape, float(a[2, 0])
    ((2, 2), 5.0)
    >>> np.asarray(a[[2, 0]]).tolist()
    [[5.0, 6.0], [1.0, 2.0]]
    """

    def __init__(self, storage: Storage, start: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._storage = storage
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._words = range(start, start + self.nbytes // WORD)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values: float32 or int64."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the values take."""
        return self.size * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            # PyTorch reads an unknown object as nested sequences and ends up here, hence the advice.
            raise TypeError(
                "a 0-D DeviceArray has no length; to give a DeviceArray to another library, such as "
                "PyTorch, download it with np.asarray(array)"
            )
        return self._shape[0]

    @overload
    def __getitem__(self, rows: tuple[Any, ...]) -> Any: ...

    @overload
    def __getitem__(self, rows: ArrayLike | slice) -> "DeviceArray": ...

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, tuple):
            return self._view(rows, 0) if is_number(rows) else self._rows(rows, 0)
        keys = rows[:-1] if rows and rows[-1] is Ellipsis else rows
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices are too many for a DeviceArray of shape {self._shape}")
        view = self
        for axis, key in enumerate(keys):
            if not is_number(key):
                if not all(isinstance(rest, slice) and rest == slice(None) for rest in keys[axis + 1 :]):
                    raise unsupported(repr(rows))
                return view._rows(key, axis)
            view = view._view(key, axis)
        return view if view.ndim else np.asarray(view)[()]

    def _view(self, row: object, axis: int) -> "DeviceArray":
        return self._from_row(position(_without_padding(row), len(self), axis), self._shape[1:])

    def _from_row(self, first: int, shape: tuple[int, ...]) -> "DeviceArray":
        start = self._words.start + first * _words_in(self._shape[1:], self._dtype)
        return DeviceArray(self._storage, start, shape, self._dtype)

    def _rows(self, key: object, axis: int) -> "DeviceArray":
        length = len(self)
        if not isinstance(key, slice):
            return self._gathered(*chosen_rows(_without_padding(key), self._shape, axis))
        try:
            chosen = range(length)[key]
        except (TypeError, ValueError):
            raise unsupported(repr(key)) from None
        if chosen.step != 1:
            raise unsupported(repr(key))
        return self._from_row(chosen.start, (len(chosen), *self._shape[1:]))

    def _gathered(self, rows: Array, axes: int) -> "DeviceArray":
        device, row_shape = self._storage.device, self._shape[axes:]
        shape = (*rows.shape, *row_shape)
        # The gather kernel needs each row that it copies to lie in one page. If a row of the result is larger
        # than a page, lay the pages out by the copied rows instead.
        fits = _words_in(shape[1:], self._dtype) <= device.limits.page_words
        paged = shape if fits else (rows.size, *row_shape)
        target = empty_on_device(device, paged, self._dtype, "take fewer rows at a time")._storage
        if target.words:
            gather(self._storage, self._words, _words_in(row_shape, self._dtype), rows.reshape(-1), target)
        return DeviceArray(target, 0, shape, self._dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot reach the host without a copy")
        result = empty_on_host(self._shape, self._dtype, "download slices of its rows")
        self._storage.read(self._words.start, result.reshape(-1).view(np.uint32), fresh=True)
        return result if dtype is None else result.astype(dtype, copy=False)

    def _number(self) -> Array:
        if self.ndim:
            raise TypeError(f"only a 0-D DeviceArray is a number, got shape {self._shape}")
        return np.asarray(self)

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a DeviceArray of shape {self._shape} is ambiguous; use len(array) "
                "to test for rows, or np.asarray(array).any() or .all()"
            )
        return bool(np.asarray(self))

    def __index__(self) -> int:
        if self.ndim or self._dtype.kind != "i":
            raise TypeError(f"only a 0-D DeviceArray of int64 is an integer, got {self!r}")
        return int(self)

    def _compared(self, compare: Callable[[Any, Any], Any], other: object) -> Any:
        try:
            # Python's numbers stay as they are, so that NumPy compares them in this array's dtype.
            return compare(np.asarray(self), np.asanyarray(other) if hasattr(other, "__array__") else other)
        except (DeviceError, MemoryError):
            raise
        except (TypeError, ValueError, RuntimeError, ArithmeticError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            what = f"a DeviceArray of shape {self._shape}"
            raise kind(f"{what} cannot be compared with this {type(other).__name__}: {error}") from error

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other)

    def __lt__(self, other: object) -> Any:
        return self._compared(operator.lt, other)

    def __le__(self, other: object) -> Any:
        return self._compared(operator.le, other)

    def __gt__(self, other: object) -> Any:
        return self._compared(operator.gt, other)

    def __ge__(self, other: object) -> Any:
        return self._compared(operator.ge, other)

    def __contains__(self, value: object) -> bool:
        return bool(self._compared(lambda values, other: bool(np.any(values == other)), value))

    __hash__ = object.__hash__

    def __copy__(self) -> "DeviceArray":
        device = self._storage.device
        copy = empty_on_device(device, self._shape, self._dtype, "copy slices of its rows")
        copy._storage.copy_words(Batch(device), self._storage, self._words, 0)
        return copy

    def __deepcopy__(self, memo: object) -> "DeviceArray":
        return self.__copy__()

    def __getstate__(self) -> dict[str, Array]:
        return {"values": np.asarray(self)}

    def __setstate__(self, state: dict[str, Array]) -> None:
        values = state["values"]
        array = empty_on_device(
            current_device(), values.shape, values.dtype, "pickle np.asarray of it", uploaded=True
        )
        words = values.reshape(-1).view(np.uint32)
        array._storage.fill(words.__getitem__, len(words), 1)
        vars(self).update(vars(array))

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, on {self._storage.device.info.name})"


def _without_padding(key: object) -> object:
    """Download a subscript that is an array of ids on the device, and refuse any negative id in it.

    Such ids come from searches, where -1 marks a missing hit, so it must not select the last row.
    """
    if not isinstance(key, DeviceArray) or key.dtype != np.int64:
        return key
    ids = np.asarray(key)
    if (least := ids.min(initial=0)) < 0:
        raise IndexError(
            f"the ids hold {least}, and ids on the device cannot be negative: -1 is the padding of a search "
            "that found fewer than k rows; leave it out with ids[ids >= 0]"
        )
    return ids


def _words_in(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize // WORD


def location(array: DeviceArray) -> tuple[Storage, range]:
    """Give the storage that holds an array, and the range of words that the array takes in it."""
    return array._storage, array._words


def reshaped(array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    """Give a view of the same values in another shape."""
    return DeviceArray(array._storage, array._words.start, shape, array.dtype)


@contextmanager
def overwriting(out: object) -> Iterator[None]:
    """Wrap code that writes all of `out`, so that its pages are usable again if dropped work spoiled them.

    That applies only to pages that lie wholly within `out`. If the code fails, a spoiled page stays so.
    """
    pages = []
    if isinstance(out, DeviceArray) and out._storage.device.queue.gaps:
        pages = out._storage.pages_within(out._words)
    marks = [page.written_at for page in pages]
    try:
        for page in pages:
            page.written_at = 0
        yield
    except BaseException:
        for page, mark in zip(pages, marks, strict=True):
            if device_for(out).queue.is_in_gap(mark) or not page.written_at:
                page.written_at = mark
        raise


def copy_on_device(device: Device, array: Array) -> DeviceArray:
    """Upload a float32 or int64 result that the host has put together."""
    return DeviceArray(Storage.of(device, array), 0, array.shape, array.dtype)


def empty_on_device(
    device: Device, shape: tuple[int, ...], dtype: DTypeLike, advice: str, *, uploaded: bool = False
) -> DeviceArray:
    words = _words_in(shape, dtype)
    try:
        storage = Storage(device, words, _words_in(shape[1:], dtype), uploaded=uploaded)
    except DeviceLostError:
        raise
    except DeviceError as error:
        raise DeviceError(
            f"an array of shape {shape} needs {format_bytes(words * WORD)} on the device; {advice} ({error})"
        ) from error
    return DeviceArray(storage, 0, shape, dtype)


def device_for(*arguments: object, default: Device | None = None) -> Device:
    """Give the device that a call's resident arguments are on, or else the current one."""
    found = {each._storage.device for each in arguments if isinstance(each, DeviceArray)}
    if default:
        found.add(default)
    if len(found) > 1:
        if any(device.lost for device in found):
            raise DeviceLostError
        names = " and ".join(sorted(f"{device.info.index} ({device.info.name})" for device in found))
        raise ValueError(f"the arguments are on devices {names}; move one with to_device")
    return found.pop() if found else current_device()
