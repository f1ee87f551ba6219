"""Arrays that stay on the device."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .device import Device, current_device
from .errors import DeviceError, DeviceLostError
from .host import Array, empty_on_host
from .limits import WORD, format_bytes
from .storage import Storage


class DeviceArray:
    """Row-major float32 values or int64 ids on a GPU, from `to_device` or as a call's result.

    `np.asarray(a)` downloads it. `a[i]` and `a[i:j]` are views that share its memory.
    """

    def __init__(self, storage: Storage, start: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._storage = storage
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._words = range(start, start + self.nbytes // WORD)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-D DeviceArray has no length")
        return self._shape[0]

    def __getitem__(self, rows: int | slice) -> "DeviceArray":
        if isinstance(rows, Integral) and not isinstance(rows, bool):
            if not -len(self) <= int(rows) < len(self):
                raise IndexError(f"row {rows} is out of range for a DeviceArray of {len(self)} rows")
            first, shape = int(rows) % len(self), self._shape[1:]
        elif isinstance(rows, slice) and rows.step in (None, 1):
            chosen = range(len(self))[rows]
            first, shape = chosen.start, (len(chosen), *self._shape[1:])
        else:
            raise TypeError(
                f"a DeviceArray takes a row number or a slice of rows with step 1, got {rows!r}; "
                "index np.asarray(array) for anything else"
            )
        row_words = math.prod(self._shape[1:]) * self._dtype.itemsize // WORD
        return DeviceArray(self._storage, self._words.start + first * row_words, shape, self._dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot reach the host without a copy")
        result = empty_on_host(self._shape, self._dtype, "download slices of its rows")
        self._storage.read(self._words.start, result.reshape(-1).view(np.uint32), fresh=True)
        return result if dtype is None else result.astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, on {self._storage.device.info.name})"


def location(array: DeviceArray) -> tuple[Storage, range]:
    """Give an array's storage, and its words there."""
    return array._storage, array._words


def empty_on_device(device: Device, shape: tuple[int, ...], dtype: DTypeLike, advice: str) -> DeviceArray:
    item_words = np.dtype(dtype).itemsize // WORD
    words = math.prod(shape) * item_words
    try:
        storage = Storage(device, words, math.prod(shape[1:]) * item_words)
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
