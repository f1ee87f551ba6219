"""Open devices, and the choice of the current one."""

import os
import sys
import threading
from collections.abc import Mapping
from functools import partial
from numbers import Integral

from .backend.adapters import Adapter, DeviceInfo, choose_adapter, find_adapters
from .backend.library import runtime, webgpu
from .errors import DeviceError, Losable, device_errors
from .host import discard_pages, trim_heap
from .limits import MAX_DIM, WORD, Limits
from .memory.buffers import MAPPABLE, SMALL_TRANSFER_BYTES, BufferPool, Span
from .memory.mapping import Mapper
from .shaders.pipelines import CacheInfo, PipelineCache
from .submit.pacing import Pace
from .submit.queue import Queue
from .tuning.defaults import default_tuning
from .tuning.files import stored_tuning
from .tuning.table import TILE_STEP

TIMESTAMPS = "timestamp-query"
# A long copy is split over several submissions, but each may always take this many words.
_LEAST_COPY_WORDS = 1 << 16


def _features(adapter: Adapter) -> list[str]:
    """Choose the optional WebGPU features to ask the adapter for."""
    # Kernels' buffers are made mappable only where host and device share memory. On other adapters, memory
    # that the host can read is slower for the kernels.
    info = adapter.info
    unified = info.kind == "CPU" or (info.backend == "Metal" and info.kind != "DiscreteGPU")
    return sorted(
        {TIMESTAMPS, MAPPABLE if unified else None, *runtime.MATRIX_FEATURES} & adapter.handle.features
    )


class Device(Losable):
    """An open adapter, with its limits, tuning, buffer pool, pipeline cache and queue.

    With `required_limits` it is opened with just those limits and no optional feature, like a weaker GPU.
    """

    def __init__(self, adapter: Adapter, required_limits: Mapping[str, int] | None = None) -> None:
        features = [] if required_limits else _features(adapter)
        try:
            handle = runtime.open_device(adapter.handle, features, dict(required_limits or {}))
        except (webgpu.GPUError, RuntimeError) as error:
            raise DeviceError(f"the GPU could not be opened ({adapter.info.name}): {error}") from error
        super().__init__(handle)
        self.info = adapter.info
        self.limits = Limits.of(self.handle.limits, adapter.info.kind, runtime.matrix_shapes(handle))
        self.dx12_compiler = adapter.dx12_compiler
        lacks_dxc = self.dx12_compiler is not None and not self.dx12_compiler.startswith("DXC")
        self.compiles_slowly = self.info.kind == "CPU" or lacks_dxc
        self.default_tuning = default_tuning(self.info, slow_compiler=self.compiles_slowly)
        self.tuning = stored_tuning(self.info) or self.default_tuning
        self.pipelines = PipelineCache(self.handle, self.limits, backend=self.info.backend)
        self.buffers = BufferPool(self.handle, self.limits)
        self.mapper = Mapper(self, spins=adapter.info.kind != "CPU")
        self.copy_pace = Pace(self.limits.first_terms, _LEAST_COPY_WORDS)
        with device_errors("be opened"):
            self.queue = Queue(self.handle, self.mapper, self.buffers, self.pipelines)
        self._open_again = partial(Device, adapter, required_limits)
        self._successor: Device | None = None

    @property
    def max_dim(self) -> int:
        """The most values that a row may have on this device.

        One panel of the tile loop must fit a binding, with its rows padded to a multiple of two steps.
        """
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
        """Wait until all submitted work is done."""
        self.queue.wait(self.epoch)

    def release_idle(self) -> None:
        """Give the pool's idle memory back to the system."""
        # On lavapipe, wgpu carves buffers out of larger allocations, so freeing a buffer does not free its
        # memory. Tell the system to discard that memory first.
        if sys.platform == "linux" and self.info.kind == "CPU" and MAPPABLE in self.handle.features:
            for buffer in self.buffers.take_idle(SMALL_TRANSFER_BYTES):
                self.queue.lend(Span(buffer, 0, buffer.allocation.size // WORD), self.epoch, discard_pages)
                del buffer
        self.buffers.release_idle()
        trim_heap()

    @property
    def epoch(self) -> int:
        """The number of times that the device has been found to drop work."""
        return len(self.queue.gaps)


_lock = threading.RLock()
_opened: dict[int, Device] = {}
_current: Device | None = None
_owner_pid: int | None = None


def check_process() -> None:
    """Raise `DeviceError` in a process that was forked after the GPU's first use.

    Such a child has the driver's state but none of its threads, so using the GPU would hang it.
    """
    if _owner_pid and _owner_pid != os.getpid():
        raise DeviceError(
            "the GPU cannot be used in a process forked after its first use; "
            'start workers with multiprocessing.get_context("spawn")'
        )


def _claim_for_process() -> None:
    """Record that this process is about to load the driver."""
    global _owner_pid
    check_process()
    _owner_pid = os.getpid()


def opened_device() -> Device | None:
    """Give the current device, if one is open already."""
    return _current


def _open(wanted: int | str) -> Device:
    adapter = choose_adapter(wanted)
    if adapter.info.index not in _opened:
        _opened[adapter.info.index] = Device(adapter)
    return _opened[adapter.info.index].working()


def current_device() -> Device:
    global _current
    _claim_for_process()
    with _lock:
        _current = _current.working() if _current else _open(os.environ.get("WGPUKERNELS_DEVICE") or 0)
        return _current


def devices() -> list[DeviceInfo]:
    """List the adapters that the library can run on: those of Metal, Vulkan and DirectX 12.

    Returns
    -------
    list of DeviceInfo
        Best first, so discrete GPUs come before integrated ones, and software adapters last.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.devices()[0].index
    0
    """
    _claim_for_process()
    with _lock:
        return [adapter.info for adapter in find_adapters()]


def use_device(index_or_name: int | str) -> DeviceInfo:
    """Choose the device that later calls run on.

    Arrays and indexes stay on the device where they were made, and calls on them run there.

    Parameters
    ----------
    index_or_name : int or str
        An index into `devices()`, or a part of a device's name or back end, in any letter case.

    Returns
    -------
    DeviceInfo
        The device that was chosen.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.use_device(0) == wk.devices()[0]
    True
    """
    global _current
    if not isinstance(index_or_name, Integral | str):
        raise TypeError(f"index_or_name must be an int or a str, got {type(index_or_name).__name__}")
    _claim_for_process()
    with _lock:
        _current = _open(index_or_name)
        return _current.info


def synchronize() -> None:
    """Wait until the work of all earlier calls is done, on every open device.

    A call whose result stays on the device may return before its work ends, so use this when timing one. A
    download waits by itself.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> distances = wk.pdist(wk.to_device([[0, 0], [3, 4]]))
    >>> wk.synchronize()
    """
    for device in {current_device(), *_opened.values()}:
        if not device.lost:
            device.wait()


def cache_info() -> CacheInfo:
    """Report how often the current device has compiled a kernel, and how often it has reused one.

    Returns
    -------
    CacheInfo
        With `hits`, `misses`, `pipelines` and `layouts`.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> first = wk.frobenius_norm([3, 4])
    >>> misses = wk.cache_info().misses
    >>> second = wk.frobenius_norm([6, 8])  # compiles nothing
    >>> wk.cache_info().misses - misses
    0
    """
    return current_device().pipelines.info()
