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
from .errors import DeviceError, DeviceLostError, Losable
from .limits import Limits
from .pipelines import CacheInfo, PipelineCache

TIMESTAMPS = "timestamp-query"
_POLL_SECONDS = 0.02
_PROBE_SECONDS = 0.25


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
        self.limits = Limits.of(self.handle.limits, adapter.info.kind, adapter.info.backend)
        self.pipelines = PipelineCache(self.handle)
        self.buffers = BufferPool(self.handle, self.limits)
        self._open_again = partial(Device, adapter, required_limits)
        self._successor: Device | None = None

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
        self._wait_for(self.handle.queue.on_submitted_work_done_async)
        self._refuse_if_lost()  # a lost device's fences resolve as if the work were done

    def map(self, buffer: wgpu.GPUBuffer, mode: str, size: int) -> None:
        """Block until the first `size` bytes of `buffer` are mapped."""
        self._wait_for(partial(buffer.map_async, mode, 0, size))

    def _wait_for(self, start: Callable[[], wgpu.GPUPromise]) -> None:
        # wgpu's own wait puts two threads to sleep, and waking them costs a fifth of a short call. So poll
        # first, as CUDA does, unless the adapter needs the cores. Both names are private in wgpu.
        deadline = time.perf_counter() + (0 if self.info.kind == "CPU" else _POLL_SECONDS)
        try:
            promise = start()
            while not promise._thread_event.is_set() and time.perf_counter() < deadline:
                self.handle._poll()
            while not promise._thread_event.is_set():
                promise._thread_event.wait(_PROBE_SECONDS)
                # A destroyed device resolves nothing, and reading what a lost one mapped aborts the process.
                self._refuse_if_lost()
            promise.sync_wait()
        except DeviceLostError:
            raise
        except (wgpu.GPUError, RuntimeError, AttributeError) as error:  # the last from a destroyed device
            self._refuse_if_lost()
            raise DeviceError(f"the GPU did not finish its work: {error}") from error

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
