"""The library's own exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager

import wgpu


class DeviceError(RuntimeError):
    """There is no usable GPU, or the GPU could not do what was asked."""


class ResultTooLargeError(ValueError, MemoryError):
    """The arguments ask for a result that host memory cannot hold."""


@contextmanager
def device_errors(action: str) -> Iterator[None]:
    """Report wgpu's failures as `DeviceError`."""
    try:
        yield
    except wgpu.GPUError as error:
        raise DeviceError(f"the GPU could not {action}: {error}") from error
