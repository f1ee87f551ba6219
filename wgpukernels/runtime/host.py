"""Host memory: allocating results, and copying on several cores."""

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .background import Job, WorkerPool
from .errors import ResultTooLargeError
from .limits import MIB, ceil_div, format_bytes, host_memory, round_up, split

Array = NDArray[Any]

# A copy into a new array spends its time on page faults, which gain from up to about eight cores.
_THREADS = min(os.cpu_count() or 1, 8)
_MADV_DONTNEED = 4
_BYTES_PER_JOB = 2 * MIB
_BLOCK_VALUES = 1 << 17
_copy_workers = WorkerPool(2 * _THREADS, "wgpukernels-copy")
# A separate pool, because its jobs wait for copy jobs and could take every thread that those need.
_background_workers = WorkerPool(_THREADS, "wgpukernels-background")


def exceeds_host_memory(size: int) -> bool:
    """Tell whether `size` bytes are more than the machine's physical memory.

    A system that overcommits would grant such an allocation, and then kill the process when it is used.
    """
    return size > (host_memory() or size)


def empty_on_host(shape: tuple[int, ...], dtype: DTypeLike, advice: str) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    try:
        if exceeds_host_memory(size):
            raise MemoryError
        return np.empty(shape, dtype)
    except MemoryError:
        raise ResultTooLargeError(
            f"a result of shape {shape} needs {format_bytes(size)}, more than memory holds; {advice}"
        ) from None


def discard_pages(words: Array) -> None:
    """Tell Linux that the contents of the whole pages in some memory are not needed."""
    start = round_up(words.ctypes.data, mmap.PAGESIZE)
    size = (words.ctypes.data + words.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_DONTNEED)


def trim_heap() -> None:
    """Return freed host memory to the system. Left alone, glibc keeps that of arrays of up to 32 MiB."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def in_background(job: Callable[[], object]) -> Job:
    return _background_workers.start(job)


def in_parallel(job: Callable[[slice], object], rows: int, size: int) -> None:
    """Share `rows` rows out among threads, and call `job` with each thread's slice.

    `size` is the bytes of all the rows, and decides how many threads are worth using.
    """
    jobs = min(size // _BYTES_PER_JOB, _THREADS, rows)
    if jobs <= 1:
        job(slice(0, rows))
        return
    started = []
    try:
        for part in split(range(rows), ceil_div(rows, jobs)):
            started.append(_copy_workers.start(partial(job, slice(part.start, part.stop))))
        for each in started:
            each.finish()
    finally:
        # Wait even after Ctrl-C, since the jobs may still be writing to the caller's `out`.
        for each in started:
            each.wait()


def in_blocks(job: Callable[[slice], object], table: Array) -> None:
    """Run `job` over a table's rows, in parallel and a few at a time.

    Each thread's allocator keeps the memory of its largest temporary arrays, so those should be small.
    """

    def run(share: slice) -> None:
        for part in split(range(share.start, share.stop), _BLOCK_VALUES // max(table.shape[1], 1)):
            job(slice(part.start, part.stop))

    in_parallel(run, len(table), table.nbytes)


def take(table: Array, places: Array) -> Array:
    """Give `table[places]` for flat arrays. Several threads hide the waits for memory in a large table."""
    # The places must be in range. With NumPy's default mode, which checks that, it would copy the result.
    taken = np.empty(len(places), table.dtype)
    in_parallel(
        lambda some: table.take(places[some], out=taken[some], mode="wrap"), len(places), places.nbytes
    )
    return taken


def put(table: Array, places: Array, values: Array) -> None:
    """Set `table[places] = values` in the same way. No place may come twice."""
    in_parallel(lambda some: table.__setitem__(places[some], values[some]), len(places), places.nbytes)


def copy_in_parallel(target: Array, source: Array) -> None:
    if len(source) == 1 and source.ndim > 1:
        target, source = target[0], source[0]
    in_parallel(
        lambda rows: np.copyto(target[rows], source[rows], casting="unsafe"), len(source), source.nbytes
    )
