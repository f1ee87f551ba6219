"""Mapping buffers into the host's memory, which is also how the host waits for the device."""

import sys
import time

import numpy as np

from ..backend.library import webgpu
from ..backend.native import MapRequest, mapped_address, mapped_bytes, poll, unmap
from ..errors import DeviceError, DeviceLostError, Losable, device_errors
from ..host import Array
from ..limits import WORD
from .buffers import Buffer

# We wait by polling, with naps in between. wgpu's own wait ends about a millisecond late on NVIDIA and on
# Metal, where it can also hang (gfx-rs/wgpu#9531). Naps overshoot too, so we poll without them while the time
# waited is within this much of what the last wait took.
_SPIN_SECONDS = 0.0006 if sys.platform == "win32" else 0.00008
_NAP_SHARE = 1 / 256  # a nap lasts this share of the time waited so far
_LONGEST_NAP_SECONDS = 0.005
_UNPROBED_SECONDS = 0.02  # after this long, a wait also checks that the device is not lost


class _MappedWords:
    """Lets NumPy view mapped memory, and keeps the buffer alive as long as any view of it.

    That matters when a call fails while other threads are still copying.
    """

    def __init__(self, buffer: Buffer, address: int, words: int) -> None:
        self._buffer = buffer
        self.__array_interface__ = {
            "version": 3,
            "shape": (words,),
            "typestr": "<u4",
            "data": (address, False),
        }


class Mapper:
    """Maps a device's buffers for the host, after waiting for the work that uses them."""

    def __init__(self, device: Losable, *, spins: bool) -> None:
        """With `spins`, a wait may poll without napping. Turn it off where the adapter needs the cores."""
        self._device = device
        self._spin_seconds = _SPIN_SECONDS if spins else 0
        self._last_wait = 0.0

    def map(self, buffer: Buffer, offset: int, words: int) -> Array:
        """Wait until the device is done with a buffer, and give a view of some of its words."""
        spare = offset % 2  # a map starts at a multiple of eight bytes
        place = (offset - spare) * WORD, (words + spare) * WORD
        mode = (
            webgpu.MapMode.READ
            if buffer.allocation.usage & webgpu.BufferUsage.MAP_READ
            else webgpu.MapMode.WRITE
        )
        buffer.allocation.mapped = True
        self._wait_for_map(buffer.handle, mode, *place)
        return np.asarray(_MappedWords(buffer, mapped_address(buffer.handle, *place) + spare * WORD, words))

    def unmap(self, buffer: Buffer) -> None:
        with device_errors("unmap a buffer"):
            unmap(buffer.handle)
        buffer.allocation.mapped = False

    def read(self, handle: webgpu.GPUBuffer) -> bytes:
        """Wait for a buffer and give all its bytes.

        It is left mapped, so it must not come from the pool or be used again.
        """
        self._wait_for_map(handle, webgpu.MapMode.READ, 0, handle.size)
        return mapped_bytes(handle)

    def _wait_for_map(self, handle: webgpu.GPUBuffer, mode: int, offset: int, size: int) -> None:
        began, device = time.perf_counter(), self._device.handle
        with device_errors("finish its work"):
            request = MapRequest(handle, mode, offset, size)
            poll(device)
            while not request.ended:
                waited = time.perf_counter() - began
                if abs(waited - self._last_wait) >= self._spin_seconds:
                    time.sleep(min(waited * _NAP_SHARE, _LONGEST_NAP_SECONDS))
                if waited > _UNPROBED_SECONDS:
                    self.refuse_if_lost()
                poll(device)
            self._last_wait = time.perf_counter() - began
        # A lost device's requests may end as if they had worked, and reading such a map aborts the process.
        self.refuse_if_lost()
        if not request.succeeded():
            raise DeviceError("the GPU did not finish its work")

    def refuse_if_lost(self) -> None:
        if self._device.probe():
            raise DeviceLostError
