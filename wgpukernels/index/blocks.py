"""Where an index's copy on the host lies: in memory, or in a temporary file that the system can evict."""

import math
import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from ..runtime.host import Array, empty_on_host
from ..runtime.limits import MIB, Limits, format_bytes

HOST_COPY = "WGPUKERNELS_HOST_COPY"
_ADVICE = f"{HOST_COPY}=0 keeps an index on the device alone"
# A smaller copy is not worth a file and its two descriptors.
_LEAST_FILE_BYTES = 4 * MIB


def belongs_in_file(limits: Limits, size: int) -> bool:
    """In memory that the GPU shares, the copy would halve the largest index."""
    return limits.shares_host_memory and size >= _LEAST_FILE_BYTES


class MemoryBlock:
    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.rows = empty_on_host(shape, dtype, _ADVICE)

    def write(self, first: int, rows: Array) -> None:
        self.rows[first : first + len(rows)] = rows


class FileBlock:
    """Its `rows` are a read-only map. A write through the map would end the process if the disk were full."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._lock = threading.Lock()
        with _explained(size):
            self._file = tempfile.TemporaryFile(buffering=0, prefix="wgpukernels-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(size)
            mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        self.rows = np.frombuffer(mapped, dtype).reshape(shape)

    def write(self, first: int, rows: Array) -> None:
        data = np.ascontiguousarray(rows, self.rows.dtype).reshape(-1).view(np.uint8).data
        with self._lock, _explained(self.rows.nbytes):
            self._file.seek(first * self.rows.strides[0])
            while data:
                data = data[self._file.write(data) :]


Block = MemoryBlock | FileBlock


@contextmanager
def _explained(size: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror}: the index's recovery copy needs a temporary file of {format_bytes(size)} in "
            f"{tempfile.tempdir or 'a temporary folder'}. TMPDIR names another folder, and {_ADVICE}",
        ) from error


def kept(limits: Limits, table: Array) -> Array:
    """Give a table that will not change, where it belongs."""
    if not belongs_in_file(limits, table.nbytes):
        return table
    block = FileBlock(table.shape, table.dtype)
    block.write(0, table)
    return block.rows
