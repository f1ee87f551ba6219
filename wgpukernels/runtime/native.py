"""Calls on wgpu's C library, where its Python interface lacks something. These names are private in wgpu.

wgpu's own waits wake a polling thread, which costs a third of a short call. They also end in a callback
written in Python, which swallows a Ctrl-C and then never resolves. Its copies hold the GIL.
"""

from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any

import wgpu

_SUCCESS = 1  # of a map, and of a fence


@cache
def _api() -> Any:
    # Importing it loads the drivers, which importing this package must not do.
    from wgpu.backends.wgpu_native import _api

    return _api


class Request:
    """A map or a fence. It ends during some thread's `poll` or submission."""

    def __init__(self, kind: str) -> None:
        ffi = _api().ffi
        self._statuses: list[int] = []
        # The callback is a built-in, so Ctrl-C cannot raise inside it. Its type omits unused arguments.
        self._callback = ffi.callback("void(int)", self._statuses.append)
        self._info = ffi.new(f"WGPU{kind}CallbackInfo *")
        self._info.mode = _api().lib.WGPUCallbackMode_AllowProcessEvents
        self._info.callback = ffi.cast(f"WGPU{kind}Callback", self._callback)
        _unanswered.add(self)

    @classmethod
    def fence(cls, device: wgpu.GPUDevice) -> "Request":
        request = cls("QueueWorkDone")
        _api().libf.wgpuQueueOnSubmittedWorkDone(device.queue._internal, request._info[0])
        return request

    @classmethod
    def map(cls, buffer: wgpu.GPUBuffer, mode: int, size: int) -> "Request":
        request = cls("BufferMap")
        _api().libf.wgpuBufferMapAsync(buffer._internal, mode, 0, size, request._info[0])
        return request

    @property
    def ended(self) -> bool:
        return bool(self._statuses)

    def succeeded(self) -> bool:
        _unanswered.discard(self)
        return self._statuses == [_SUCCESS]


# The library calls back even after a wait is given up, so the callback must outlive that.
_unanswered: set[Request] = set()


def dispatch(
    compute: wgpu.GPUComputePassEncoder,
    pipeline: wgpu.GPUComputePipeline,
    bind_group: wgpu.GPUBindGroup,
    grid: tuple[int, int],
) -> None:
    """A pass reports its errors when it is finished, so this skips wgpu's slow check of each call."""
    api, target = _api(), compute._internal
    api.lib.wgpuComputePassEncoderSetPipeline(target, pipeline._internal)
    api.lib.wgpuComputePassEncoderSetBindGroup(target, 0, bind_group._internal, 0, api.ffi.NULL)
    api.lib.wgpuComputePassEncoderDispatchWorkgroups(target, *grid, 1)


def poll(device: wgpu.GPUDevice) -> None:
    device._poll()


def mapped_address(buffer: wgpu.GPUBuffer, size: int) -> int:
    api = _api()
    return int(api.ffi.cast("uintptr_t", api.libf.wgpuBufferGetMappedRange(buffer._internal, 0, size)))


def unmap(buffer: wgpu.GPUBuffer) -> None:
    _api().libf.wgpuBufferUnmap(buffer._internal)


def tick_seconds(device: wgpu.GPUDevice) -> float:
    """Give the unit of the device's timestamps."""
    return float(_api().libf.wgpuQueueGetTimestampPeriod(device.queue._internal)) * 1e-9


def call_before_each(hook: Callable[[], None]) -> None:
    """Run `hook` before each later call on the library, in the thread that makes it. `dispatch` is exempt."""
    handler = _api().error_handler
    capture = handler.capture

    def hooked(name: str) -> None:
        hook()
        capture(name)

    handler.capture = hooked


def is_in_call(frame: FrameType | None) -> bool:
    """Tell from a thread's latest frame whether it is in the library. One wrapper makes all the calls."""
    wrapper = _api().libf.wgpuDevicePoll.__code__
    while frame and frame.f_code is not wrapper:
        frame = frame.f_back
    return frame is not None
