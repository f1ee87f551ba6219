"""Calls on the C library of wgpu or Dawn, where the Python interface lacks something. The names are private.

wgpu's own waits wake a polling thread, which costs a third of a short call. They also end in a callback
written in Python, which swallows a Ctrl-C and then never resolves. Its copies hold the GIL.
"""

import ctypes
from types import FrameType
from typing import Any

from .library import runtime, webgpu

_SUCCESS = 1
_api = runtime.api


class MapRequest:
    """A request to map a buffer into the host's memory.

    wgpu answers it during a later `poll` or submission, which may be another thread's.
    """

    def __init__(self, buffer: webgpu.GPUBuffer, mode: int, offset: int, size: int) -> None:
        api = _api()
        self._statuses: list[int] = []
        # The callback is a built-in, so Ctrl-C cannot raise inside it. Its type omits unused arguments.
        self._callback = api.ffi.callback("void(int)", self._statuses.append)
        info = api.ffi.new("WGPUBufferMapCallbackInfo *")
        info.mode = api.lib.WGPUCallbackMode_AllowProcessEvents
        info.callback = api.ffi.cast("WGPUBufferMapCallback", self._callback)
        _unanswered.add(self)
        api.libf.wgpuBufferMapAsync(buffer._internal, mode, offset, size, info[0])

    @property
    def ended(self) -> bool:
        return bool(self._statuses)

    def succeeded(self) -> bool:
        _unanswered.discard(self)
        return self._statuses == [_SUCCESS]


# The requests still waiting for an answer. wgpu calls back even after a wait is given up, so this keeps their
# callbacks alive.
_unanswered: set[MapRequest] = set()


class _CommandBuffer:
    """A stand-in for wgpu's command buffer, with the one attribute that `queue.submit` reads."""

    def __init__(self, pointer: Any) -> None:
        self._internal = pointer


class Encoder:
    """Records GPU commands, faster than wgpu's own command encoder.

    wgpu checks each call for errors, which is slow. This does not, since `finish` reports them anyway.
    """

    def __init__(self, device: webgpu.GPUDevice) -> None:
        api = _api()
        self.device, self._api, self._lib, self._ffi = device, api, api.lib, api.ffi
        encoder = api.libf.wgpuDeviceCreateCommandEncoder(device._internal, api.ffi.NULL)
        self._encoder = api.ffi.gc(encoder, api.lib.wgpuCommandEncoderRelease)

    def begin_pass(self, timestamps: tuple[webgpu.GPUQuerySet, int] | None) -> None:
        """Start a compute pass.

        To time it, give `timestamps`: a query set, and the first of the two places there for its start and
        end.
        """
        descriptor = self._ffi.NULL
        if timestamps:
            queries, first = timestamps
            places = {"beginningOfPassWriteIndex": first, "endOfPassWriteIndex": first + 1}
            writes = self._ffi.new("WGPUPassTimestampWrites *", {"querySet": queries._internal, **places})
            descriptor = self._ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        begun = self._lib.wgpuCommandEncoderBeginComputePass(self._encoder, descriptor)
        self._pass = self._ffi.gc(begun, self._lib.wgpuComputePassEncoderRelease)

    def dispatch(
        self,
        pipeline: webgpu.GPUComputePipeline,
        bind_group: webgpu.GPUBindGroup,
        width: int,
        height: int,
        depth: int = 1,
    ) -> None:
        lib, target = self._lib, self._pass
        lib.wgpuComputePassEncoderSetPipeline(target, pipeline._internal)
        lib.wgpuComputePassEncoderSetBindGroup(target, 0, bind_group._internal, 0, self._ffi.NULL)
        lib.wgpuComputePassEncoderDispatchWorkgroups(target, width, height, depth)

    def end_pass(self) -> None:
        self._lib.wgpuComputePassEncoderEnd(self._pass)

    def copy(
        self, source: webgpu.GPUBuffer, start: int, target: webgpu.GPUBuffer, offset: int, size: int
    ) -> None:
        self._lib.wgpuCommandEncoderCopyBufferToBuffer(
            self._encoder, source._internal, start, target._internal, offset, size
        )

    def clear(self, target: webgpu.GPUBuffer, offset: int, size: int) -> None:
        self._lib.wgpuCommandEncoderClearBuffer(self._encoder, target._internal, offset, size)

    def resolve(self, queries: webgpu.GPUQuerySet, count: int, target: webgpu.GPUBuffer) -> None:
        self._lib.wgpuCommandEncoderResolveQuerySet(
            self._encoder, queries._internal, 0, count, target._internal, 0
        )

    def finish(self) -> _CommandBuffer:
        finished = self._api.libf.wgpuCommandEncoderFinish(self._encoder, self._ffi.NULL)
        return _CommandBuffer(self._ffi.gc(finished, self._lib.wgpuCommandBufferRelease))


def poll(device: webgpu.GPUDevice) -> None:
    device._poll()


def touch(device: webgpu.GPUDevice) -> None:
    """Make a request that takes no device memory, and that fails if the device is lost."""
    api = _api()
    descriptor = api.ffi.new("WGPUBindGroupLayoutDescriptor *")
    api.lib.wgpuBindGroupLayoutRelease(api.libf.wgpuDeviceCreateBindGroupLayout(device._internal, descriptor))


def mapped_address(buffer: webgpu.GPUBuffer, offset: int, size: int) -> int:
    api = _api()
    # Dawn gives the other, writable range only for a map for writing. This one serves both.
    address = api.libf.wgpuBufferGetConstMappedRange(buffer._internal, offset, size)
    return int(api.ffi.cast("uintptr_t", address))


def mapped_bytes(buffer: webgpu.GPUBuffer) -> bytes:
    return ctypes.string_at(mapped_address(buffer, 0, buffer.size), buffer.size)


def unmap(buffer: webgpu.GPUBuffer) -> None:
    _api().libf.wgpuBufferUnmap(buffer._internal)


def is_in_call(frame: FrameType | None) -> bool:
    """Tell from a thread's latest frame whether it is inside a call on the C library.

    All such calls go through one wrapper function, so this looks for that on the stack.
    """
    wrapper = _api().libf.wgpuQueueSubmit.__code__
    while frame and frame.f_code is not wrapper:
        frame = frame.f_back
    return frame is not None
