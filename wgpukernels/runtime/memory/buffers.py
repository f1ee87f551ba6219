"""Device buffers and their bind groups, recycled because making one costs more than most kernels."""

import gc
import itertools
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ..backend import shutdown
from ..backend.library import runtime, webgpu
from ..errors import DeviceMemoryError, device_errors
from ..limits import MIB, WORD, Limits, describe_budget, format_bytes, round_up

STORAGE = webgpu.BufferUsage.STORAGE | webgpu.BufferUsage.COPY_SRC | webgpu.BufferUsage.COPY_DST
UNIFORM = webgpu.BufferUsage.UNIFORM | webgpu.BufferUsage.COPY_DST
UPLOAD = webgpu.BufferUsage.MAP_WRITE | webgpu.BufferUsage.COPY_SRC
DOWNLOAD = webgpu.BufferUsage.MAP_READ | webgpu.BufferUsage.COPY_DST

# With this feature the buffers of kernels can be mapped, so a transfer needs no staging buffer.
MAPPABLE = runtime.MAPPABLE
# A transfer of up to this size is copied once more, as that costs less than the round trip to map its buffer.
SMALL_TRANSFER_BYTES = MIB

_SMALLEST_BYTES = 256  # never empty: binding an empty buffer aborts the process
# The most idle buffers to keep. A call that uses more than this allocates most of them again each time, and a
# refined search can use 130.
_MAX_IDLE_BUFFERS = 256
_MAX_BIND_GROUPS = 1024


@dataclass(slots=True)
class Allocation:
    """A piece of device memory, which the pool lends to one `Buffer` after another."""

    handle: webgpu.GPUBuffer
    serial: int
    size: int
    usage: int
    mapped: bool = False  # also true while a request to map it is pending
    receipts: int = 0  # how many receipts have been copied into it, if it is a staging buffer
    # For a uniform buffer, the pool's generation and the bytes of its last write. Writing the same is
    # skipped.
    params: tuple[int, bytes] | None = None


class Buffer:
    """Device memory on loan from the pool. It goes back when the last reference to this object is dropped.

    That is safe while submitted work still uses it: the queue runs in order, so the next borrower's work
    comes later. Work that is not yet submitted keeps its buffers alive through its batch.
    """

    __slots__ = ("__weakref__", "_pool", "allocation", "handle", "is_tracked", "written_at")

    def __init__(self, pool: "BufferPool", allocation: Allocation) -> None:
        self._pool = pool
        self.allocation = allocation
        self.handle = allocation.handle
        # The tick of its last write. If the device drops that work, `Queue` refuses to use the buffer.
        self.written_at = 0
        self.is_tracked = True

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # by then Python may have set the names in every module to None
            self._pool.recycle(self.allocation)


class Span(NamedTuple):
    """A run of words in one buffer."""

    buffer: Buffer
    offset: int
    words: int


@lru_cache(1024)
def _size_class(words: int, page_words: int, *, tight: bool) -> int:
    """Round a request up to one of a few sizes in bytes, so that similar calls can share buffers.

    There are 8 sizes from one power of two to the next, or 128 if `tight`.
    """
    needed = max(int(words) * WORD, _SMALLEST_BYTES)
    unit = max(1 << needed.bit_length() >> (8 if tight else 4), 16)
    return max(min(round_up(needed, unit), page_words * WORD), needed)


class BufferPool:
    """Lends out a device's buffers, keeps returned ones for reuse, and holds both within the memory budget.

    A finaliser can call `recycle` in the middle of any method. So the lock is re-entrant, and an allocation
    belongs to whoever pops it from `_idle`.
    """

    def __init__(self, device: webgpu.GPUDevice, limits: Limits) -> None:
        self._device = device
        # A buffer is mappable for reading or for writing, never both. Metal and Vulkan do not cache memory
        # that is mapped for writing, which makes reading it slow.
        mappable = MAPPABLE in device.features
        self._readable = STORAGE | webgpu.BufferUsage.MAP_READ if mappable else STORAGE
        self._writable = STORAGE | webgpu.BufferUsage.MAP_WRITE if mappable else STORAGE
        self._generation = 0
        self._limits = limits
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._serials = itertools.count()
        # The pool also holds what it has lent. Otherwise, if a borrower is in a reference cycle, the garbage
        # collector would free the allocation while it is being recycled.
        self._lent: dict[int, Allocation] = {}
        self._idle: dict[int, Allocation] = {}  # by serial, stalest first
        self._idle_serials: defaultdict[tuple[int, int], set[int]] = defaultdict(set)  # by size and usage
        self._idle_bytes = 0
        self._bind_groups: dict[tuple[object, ...], webgpu.GPUBindGroup] = {}

    def take(self, words: int, usage: int | None = None, *, tight: bool = False) -> Buffer:
        """Lend a buffer of at least `words` words, which still holds whatever its last user left in it.

        With no `usage`, it is a storage buffer for kernels.
        """
        size, usage = _size_class(words, self._limits.page_words, tight=tight), usage or self._readable
        with self._lock:
            # Take the oldest, so that a repeated call gets the same buffers and can reuse its bind groups.
            serials = self._idle_serials[size, usage]
            allocation = self._claim(min(serials)) if serials else None
            buffer = Buffer(self, allocation or self._allocate(size, usage))
            self._lent[buffer.allocation.serial] = buffer.allocation
        return buffer

    def take_for_upload(self, words: int) -> Buffer:
        """Give a buffer for kernels that `upload` will fill."""
        return self.take(words, self._writable if words * WORD > SMALL_TRANSFER_BYTES else None)

    @property
    def used_bytes(self) -> int:
        return sum(allocation.size for allocation in self._lent.copy().values())

    def release_idle(self) -> None:
        with self._lock:
            self._trim(0)

    def take_idle(self, least_bytes: int) -> list[Buffer]:
        """Give all the idle buffers of this size or more."""
        with self._lock:
            large = [each for each in self._idle.copy().values() if each.size >= least_bytes]
            return [self.take(each.size // WORD, each.usage, tight=True) for each in large]

    def set_uniform(self, uniform: Buffer, params: bytes) -> None:
        allocation, contents = uniform.allocation, (self._generation, params)
        if allocation.params != contents:
            allocation.params = None  # unknown, should the write be interrupted
            self._device.queue.write_buffer(uniform.handle, 0, params)
            allocation.params = contents

    def forget_uniforms(self) -> None:
        """Make `set_uniform` write every uniform anew, since the device may have dropped the last writes."""
        self._generation += 1

    def recycle(self, allocation: Allocation) -> None:
        # In a forked child or during exit, the pool's lock or the driver's may be held by a thread that no
        # longer runs, and we would wait for ever.
        if os.getpid() != self._pid or shutdown.ending:
            return
        self._lent.pop(allocation.serial, None)
        # Never reuse a mapped buffer, which Ctrl-C can leave behind: submitting with one aborts the process.
        if allocation.mapped:
            return
        with self._lock:
            self._idle[allocation.serial] = allocation
            self._idle_serials[allocation.size, allocation.usage].add(allocation.serial)
            self._idle_bytes += allocation.size
            self._trim(self._limits.idle_bytes)

    def destroy(self) -> None:
        """Free a lost device's memory, which arrays and indexes would hold while its successor needs it."""
        self.release_idle()
        for allocation in self._lent.copy().values():
            # A buffer that is mapped is in use by another thread.
            if allocation.usage & webgpu.BufferUsage.STORAGE and not allocation.mapped:
                allocation.handle.destroy()

    def _claim(self, serial: int) -> Allocation | None:
        allocation = self._idle.pop(serial, None)
        if allocation:
            self._idle_serials[allocation.size, allocation.usage].discard(serial)
            self._idle_bytes -= allocation.size
        return allocation

    def _trim(self, budget: int) -> None:
        while self._idle and (self._idle_bytes > budget or len(self._idle) > _MAX_IDLE_BUFFERS):
            self._claim(next(iter(self._idle)))
            self._bind_groups.clear()  # they would keep its memory alive

    def _make_room(self, size: int, budget: int) -> None:
        if self.used_bytes + size > budget:
            gc.collect()  # the traceback of an earlier failure may be all that holds some
        if (used := self.used_bytes) + size > budget:
            raise DeviceMemoryError(
                f"the GPU could not allocate {format_bytes(size)}: {format_bytes(used)} is in use, "
                f"{describe_budget(budget)}"
            )
        self._trim(budget - used - size)

    def _allocate(self, size: int, usage: int) -> Allocation:
        if self._limits.memory_bytes:
            self._make_room(size, self._limits.memory_bytes)
        with device_errors(f"allocate {format_bytes(size)}", DeviceMemoryError):
            try:
                handle = self._device.create_buffer(size=size, usage=usage)
            except webgpu.GPUError:
                self._trim(0)
                handle = self._device.create_buffer(size=size, usage=usage)
        return Allocation(handle, next(self._serials), size, usage)

    def bind_group(
        self, layout: webgpu.GPUBindGroupLayout, buffers: Sequence[Buffer], sizes: Sequence[int] = ()
    ) -> webgpu.GPUBindGroup:
        """Give a bind group for these buffers, reusing an earlier one if possible.

        Each buffer is bound whole, unless `sizes` gives the bytes to bind of each.
        """
        key = (layout, *[buffer.allocation.serial for buffer in buffers], *sizes)
        group = self._bind_groups.get(key)
        if group is None:
            if len(self._bind_groups) >= _MAX_BIND_GROUPS:
                self._bind_groups.clear()
            resources = [buffer.handle for buffer in buffers]
            if sizes:
                resources = [
                    {"buffer": each, "offset": 0, "size": size}
                    for each, size in zip(resources, sizes, strict=True)
                ]
            entries = [{"binding": index, "resource": each} for index, each in enumerate(resources)]
            group = self._bind_groups[key] = self._device.create_bind_group(layout=layout, entries=entries)
        return group
