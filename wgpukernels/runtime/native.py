"""What wgpu's C library offers and its Python interface does not. These names are private in wgpu."""

from typing import Any

import wgpu


def _api() -> Any:
    # Importing it loads the drivers, which importing this package must not do.
    from wgpu.backends.wgpu_native import _api

    return _api


def tick_seconds(device: wgpu.GPUDevice) -> float:
    """Give the unit of the device's timestamps."""
    return float(_api().libf.wgpuQueueGetTimestampPeriod(device.queue._internal)) * 1e-9


def mapped_address(buffer: wgpu.GPUBuffer, size: int) -> int:
    """Give the start of a mapped buffer. wgpu's own `write_mapped` holds the GIL while it copies."""
    api = _api()
    return int(api.ffi.cast("intptr_t", api.libf.wgpuBufferGetMappedRange(buffer._internal, 0, size)))
