"""The library's own exceptions, and telling a lost device from other failures."""

import weakref

from .backend.library import webgpu
from .backend.native import touch


class DeviceError(RuntimeError):
    """The error raised when there is no usable GPU, or the GPU could not do what was asked.

    That includes a full or lost device, a kernel that does not compile, and work that the GPU dropped.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> try:
    ...     wk.use_device("no such GPU")
    ... except wk.DeviceError:
    ...     print("not found")
    not found
    """


class DeviceLostError(DeviceError):
    """The device is gone, with everything in its memory."""

    def __init__(self, outcome: str = "calls on host data and on indexes will open it again") -> None:
        super().__init__(outcome)

    def __str__(self) -> str:
        return f"the device was lost, and every DeviceArray on it; {self.args[0]}"


class DroppedWorkError(DeviceError):
    """The device took some work and did not do it."""

    def __init__(self, outcome: str = "indexes are as they were, and the call can be repeated") -> None:
        super().__init__(outcome)

    def __str__(self) -> str:
        return f"the GPU dropped some work, as it may when it is short of time or memory; {self.args[0]}"


class DeviceMemoryError(DeviceError):
    """The device, or the budget, has no room for an allocation."""


class KernelError(DeviceError):
    """The device cannot compile or run a kernel, so trying again will not help."""


class ResultTooLargeError(ValueError, MemoryError):
    """The arguments ask for a result that host memory cannot hold."""


class Losable:
    """The part of a device that finds out whether it has been lost. wgpu only logs a loss, so we must ask."""

    def __init__(self, handle: webgpu.GPUDevice) -> None:
        self.handle = handle
        self.lost = False
        _losable.add(weakref.ref(self, _losable.discard))

    def probe(self) -> bool:
        """Bring `lost` up to date."""
        try:
            touch(self.handle)
        except webgpu.GPUError as error:
            self.lost |= _tells_of_loss(error)
        return self.lost


_losable: set[weakref.ref[Losable]] = set()


def _tells_of_loss(error: Exception) -> bool:
    # wgpu has no exception type for a loss, so read the message. We destroy buffers only after a loss, so a
    # complaint about a destroyed buffer means the same.
    return "device is lost" in str(error) or "has been destroyed" in str(error)


def raise_if_lost(error: Exception) -> None:
    """Raise `DeviceLostError` if a lost device lies behind this error from wgpu.

    Every device is probed, because an error does not name its device, and running out of memory can lose one.
    """
    devices = [reference() for reference in _losable.copy()]
    newly_lost = [device for device in devices if device and not device.lost and device.probe()]
    if newly_lost or _tells_of_loss(error):
        raise DeviceLostError from error


class device_errors:
    """A context manager that reports wgpu's failures as `DeviceError`.

    It is a class because `contextmanager`'s generator would slow every launch.
    """

    def __init__(self, action: str, raised: type[DeviceError] = DeviceError) -> None:
        self._action, self._raised = action, raised

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, webgpu.GPUError):
            raise_if_lost(error)
            raise self._raised(f"the GPU could not {self._action}: {error}") from error
