"""Slabs: runs of an index's rows on the host, in memory or in a file that the system can page out."""

import ctypes
import math
import mmap
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...runtime.host import Array, empty_on_host
from ...runtime.limits import MIB, Limits, format_bytes
from ..files.mapped_files import MappedFile

HOST_COPY = "WGPUKERNELS_HOST_COPY"
# Rows that may grow keep their file open, and macOS allows a process only 256 files.
_LEAST_FILE_BYTES = 16 * MIB
_LEAST_TABLE_BYTES = MIB


class Purpose(NamedTuple):
    """Why the host keeps a copy of the rows."""

    name: str
    advice: str  # if there is no room for it
    leaves_memory: bool  # a large copy goes to a file on any device

    def belongs_in_file(self, limits: Limits | None, size: int) -> bool:
        """Tell whether a copy goes to a file. In the GPU's own memory it would halve the largest index."""
        shares_memory = bool(limits and limits.shares_host_memory)
        return size >= _LEAST_FILE_BYTES and (self.leaves_memory or shares_memory)


RECOVERY = Purpose("recovery copy", f"{HOST_COPY}=0 keeps an index on the device alone", False)
REFINING = Purpose("finer copy", "an index without refine= has none", True)


class SavedArray(np.ndarray[Any, np.dtype[Any]]):
    """A read-only map of an array in an index file, which an index may keep in place of a copy."""

    file: MappedFile | None = None  # only of the whole array


class SavedSlab:
    """Rows that lie in an index file, which `load_index(mmap=True)` keeps mapped."""

    def __init__(self, rows: Array, file: MappedFile) -> None:
        self._rows, self._file = rows, file

    @property
    def rows(self) -> Array:
        self._file.check()
        return self._rows

    def write(self, first: int, rows: Array) -> None:
        raise AssertionError("a saved slab has no spare room")

    def close(self) -> None:
        pass


class MemorySlab:
    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, purpose: Purpose) -> None:
        self.rows = empty_on_host(shape, dtype, purpose.advice)

    def write(self, first: int, rows: Array) -> None:
        self.rows[first : first + len(rows)] = rows

    def close(self) -> None:
        """No more will be written."""


class FileSlab:
    """Rows in a temporary file.

    They are read through a map and written through the file, since a write to a map would end the process
    if the disk were full.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, purpose: Purpose = RECOVERY) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._lock, self._purpose = threading.Lock(), purpose
        with _explained(size, purpose):
            self._file = tempfile.TemporaryFile(buffering=0, prefix="wgpukernels-")  # noqa: SIM115
            self.close = weakref.finalize(self, self._file.close)
            self.close.atexit = False
            if sys.platform == "win32":  # where `truncate` writes zeros, at about a second a GB
                mmap.mmap(self._file.fileno(), size).close()
            else:
                self._file.truncate(size)
            self.rows = mapped(self._file.fileno(), size).view(dtype).reshape(shape)

    def write(self, first: int, rows: Array) -> None:
        data = np.ascontiguousarray(rows, self.rows.dtype).reshape(-1).view(np.uint8).data
        with self._lock, _explained(self.rows.nbytes, self._purpose):
            self._file.seek(first * self.rows.strides[0])
            while data:
                data = data[self._file.write(data) :]


Slab = MemorySlab | FileSlab | SavedSlab


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}


def mapped(descriptor: int, size: int) -> Array:
    """Map a file for reading. On POSIX this avoids `mmap.mmap`, which keeps a descriptor open."""
    if sys.platform == "win32":
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        view = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
        # Mapping rewinds the file, and a buffered reader would not notice.
        os.lseek(descriptor, position, os.SEEK_SET)
        return np.frombuffer(view, np.uint8)
    libc, length = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t(size)
    libc.mmap.restype = ctypes.c_ssize_t
    address = libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, ctypes.c_int64(0))
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    owner = _Mapping(address, size)
    weakref.finalize(owner, libc.munmap, ctypes.c_void_p(address), length).atexit = False
    return np.asarray(owner)


@contextmanager
def _explained(size: int, purpose: Purpose) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror}: the index's {purpose.name} needs a temporary file of {format_bytes(size)} in "
            f"{tempfile.tempdir or 'a temporary folder'} (TMPDIR names the folder); {purpose.advice}",
        ) from error


def kept(limits: Limits, table: Array) -> Array:
    """Move a large table that will not change to a file, if the GPU shares the host's memory."""
    is_mapped = not table.flags.writeable
    if is_mapped or not limits.shares_host_memory or table.nbytes < _LEAST_TABLE_BYTES:
        return table
    slab = FileSlab(table.shape, table.dtype)
    slab.write(0, table)
    slab.close()
    return slab.rows
