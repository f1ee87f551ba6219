"""Open devices, and the choice of the current one."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral

import wgpu

from .adapters import Adapter, DeviceInfo, choose_adapter, find_adapters
from .buffers import BufferPool
from .errors import DeviceError, DeviceLostError, Losable, device_errors
from .limits import MAX_DIM, Limits
from .native import Request, poll
from .pipelines import CacheInfo, PipelineCache
from .tuning import TILE_STEP, Tuning

TIMESTAMPS = "timestamp-query"
_SPIN_SECONDS = 0.02
_NAP_SHARE = 1 / 64  # of the wait so far
_LONGEST_NAP_SECONDS = 0.005


class Device(Losable):
    """An open adapter with its caches. `required_limits` holds it to those, and to no optional feature."""

    def __init__(self, adapter: Adapter, required_limits: Mapping[str, int] | None = None) -> None:
        features = [] if required_limits else list({TIMESTAMPS} & adapter.handle.features)
        try:
            handle = adapter.handle.request_device_sync(
                required_features=features, required_limits=dict(required_limits or {})
            )
        except (wgpu.GPUError, RuntimeError) as error:
            raise DeviceError(f"the GPU could not be opened ({adapter.info.name}): {error}") from error
        super().__init__(handle)
        self.info = adapter.info
        self.limits = Limits.of(self.handle.limits, adapter.info.kind)
        self.tuning = Tuning.for_adapter(adapter.info.kind, adapter.info.backend)
        self.pipelines = PipelineCache(self.handle)
        self.buffers = BufferPool(self.handle, self.limits)
        self._open_again = partial(Device, adapter, required_limits)
        self._successor: Device | None = None

    @property
    def max_dim(self) -> int:
        """The longest row. One panel of the tile loop, padded to two steps, must fit a binding."""
        panel, unit = max(self.tuning.tile_height, self.tuning.tile_width), 2 * TILE_STEP
        return min(MAX_DIM, self.limits.page_words // panel // unit * unit)

    def working(self) -> "Device":
        """Give this device, or the one that takes its place if it is lost."""
        if not self.lost:
            return self
        check_process()
        with _lock:
            if not self._successor:
                self.buffers.destroy()
                self._successor = self._open_again()
                if _opened.get(self.info.index) is self:
                    _opened[self.info.index] = self._successor
            return self._successor.working()

    def wait(self) -> None:
        """Block until all submitted work is done."""
        self._wait_for(partial(Request.fence, self.handle))

    def map(self, buffer: wgpu.GPUBuffer, mode: int, size: int) -> None:
        """Block until the first `size` bytes of `buffer` are mapped."""
        self._wait_for(partial(Request.map, buffer, mode, size))

    def _wait_for(self, start: Callable[[], Request]) -> None:
        # Waking from sleep would cost much of a short call. So spin, unless the adapter needs the cores.
        began, spin = time.perf_counter(), 0 if self.info.kind == "CPU" else _SPIN_SECONDS
        with device_errors("finish its work"):
            request = start()
            poll(self.handle)
            while not request.ended:
                if (waited := time.perf_counter() - began) > spin:
                    time.sleep(min(waited * _NAP_SHARE, _LONGEST_NAP_SECONDS))
                    self._refuse_if_lost()
                poll(self.handle)
        # A lost device's requests may end as if they had worked, and reading such a map aborts the process.
        self._refuse_if_lost()
        if not request.succeeded():
            raise DeviceError("the GPU did not finish its work")

    def _refuse_if_lost(self) -> None:
        if self.probe():
            raise DeviceLostError


_lock = threading.RLock()
_opened: dict[int, Device] = {}
_current: Device | None = None
_owner_pid: int | None = None


def check_process() -> None:
    """Refuse a forked child: it has the driver's state but none of its threads, and would hang."""
    global _owner_pid
    _owner_pid = _owner_pid or os.getpid()
    if _owner_pid != os.getpid():
        raise DeviceError(
            "the GPU cannot be used in a process forked after its first use; "
            'start workers with multiprocessing.get_context("spawn")'
        )


def _open(wanted: int | str) -> Device:
    adapter = choose_adapter(wanted)
    if adapter.info.index not in _opened:
        _opened[adapter.info.index] = Device(adapter)
    return _opened[adapter.info.index].working()


def current_device() -> Device:
    global _current
    check_process()
    with _lock:
        _current = _current.working() if _current else _open(os.environ.get("WGPUKERNELS_DEVICE") or 0)
        return _current


def devices() -> list[DeviceInfo]:
    """List the Metal, Vulkan and DirectX 12 adapters, best first."""
    check_process()
    with _lock:
        return [adapter.info for adapter in find_adapters()]


def use_device(index_or_name: int | str) -> DeviceInfo:
    """Run later calls on this device: an index into `devices()`, or a part of a name or back end.

    Arrays and indexes stay on the device where they were made, and calls on them run there.
    """
    global _current
    if not isinstance(index_or_name, Integral | str):
        raise TypeError(f"index_or_name must be an int or a str, got {type(index_or_name).__name__}")
    check_process()
    with _lock:
        _current = _open(index_or_name)
        return _current.info


def synchronize() -> None:
    """Wait until the work of all earlier calls is done."""
    for device in {current_device(), *_opened.values()}:
        if not device.lost:
            device.wait()


def cache_info() -> CacheInfo:
    """Report the current device's pipeline cache: `.hits`, `.misses`, `.pipelines` and `.layouts`."""
    return current_device().pipelines.info()
