"""Finding the machine's GPUs."""

import os
import sys
from functools import cache
from typing import NamedTuple

from ..errors import DeviceError
from .library import refusal, runtime, webgpu
from .shutdown import stop_threads_at_exit

# OpenGL is left out: wgpu falls back to it silently, and the kernels are not tested on it.
_BACKENDS = ("Metal", "Vulkan", "D3D12")
_KIND_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_OTHER_KIND_RANK = 2

_INSTALL_ADVICE = {
    "darwin": "Metal is part of macOS: update the system, or turn on GPU access in your virtual machine.",
    "win32": "Install your GPU vendor's current driver, which brings Vulkan and DirectX 12.",
}
_LINUX_INSTALL_ADVICE = (
    "Install the Vulkan loader and a driver. Mesa's covers AMD, Intel and, as lavapipe, the CPU: "
    "`apt install libvulkan1 mesa-vulkan-drivers` or `dnf install vulkan-loader mesa-vulkan-drivers`. "
    "NVIDIA's own driver includes Vulkan; in a container, set NVIDIA_DRIVER_CAPABILITIES=all."
)


class DeviceInfo(NamedTuple):
    """A description of one GPU or software adapter, as `devices` lists them.

    Attributes
    ----------
    index : int
        Its place in that list, which `use_device` takes.
    name : str
    backend : {"Metal", "Vulkan", "D3D12"}
    kind : {"DiscreteGPU", "IntegratedGPU", "CPU", "Unknown"}
    driver : str
        The driver's description of itself.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.devices()[0].backend in ("Metal", "Vulkan", "D3D12")
    True
    """

    index: int  # type: ignore[assignment]
    name: str
    backend: str
    kind: str
    driver: str


class Adapter(NamedTuple):
    handle: webgpu.GPUAdapter
    info: DeviceInfo

    @property
    def dx12_compiler(self) -> str | None:
        """The name of the compiler of its shaders, if it is a DirectX 12 adapter."""
        return runtime.dx12_compiler(self.handle) if self.info.backend == "D3D12" else None


@cache
def _survey() -> tuple[list[webgpu.GPUAdapter], str]:
    if refusal:
        raise DeviceError(refusal)
    # Mesa's layer for ordering adapters is of no use here, and prints an error without a display.
    os.environ.setdefault("NODEVICE_SELECT", "1")
    stop_threads_at_exit()
    try:
        return runtime.list_adapters()
    except ImportError as error:
        raise DeviceError(f"{runtime.PACKAGE} could not be loaded ({error}). Install it again") from error


def _all_adapters() -> list[webgpu.GPUAdapter]:
    return _survey()[0]


def find_adapters() -> tuple[Adapter, ...]:
    """List the usable adapters, best first."""
    usable = [each for each in _all_adapters() if each.info["backend_type"] in _BACKENDS]
    usable.sort(
        key=lambda each: (
            _KIND_RANKS.get(each.info["adapter_type"], _OTHER_KIND_RANK),
            _BACKENDS.index(each.info["backend_type"]),
        )
    )
    keys = ("device", "backend_type", "adapter_type", "description")
    return tuple(
        Adapter(each, DeviceInfo(index, *(each.info[key] for key in keys)))
        for index, each in enumerate(usable)
    )


def choose_adapter(wanted: int | str) -> Adapter:
    """Find an adapter by its index, or by a part of its name or back end in any letter case."""
    adapters, text = find_adapters(), str(wanted).strip().lower()
    known = "; ".join(f"{info.index}: {info.name} ({info.backend})" for _, info in adapters)
    advice = _INSTALL_ADVICE.get(sys.platform, _LINUX_INSTALL_ADVICE)
    if request := _opengl_request(wanted):
        way_out = f"Set WGPUKERNELS_DEVICE to one of {known}. If your GPU is not there: " if adapters else ""
        raise DeviceError(f"{request} asks for OpenGL, which is not supported. {way_out}{advice}")
    if not adapters:
        names = [each.info["device"] for each in _all_adapters() if _is_opengl(each.info["backend_type"])]
        only = f", only OpenGL ({', '.join(names)}), which is not supported" if names else ""
        raise DeviceError(f"found no Metal, Vulkan or DirectX 12 adapter{only}. {_survey()[1]}{advice}")
    for adapter in adapters:
        if text == str(adapter.info.index):
            return adapter
    # "4090" is a part of a name, but "1" is an index that does not exist.
    if isinstance(wanted, str) and not (text.isdigit() and len(text) < 3):
        for adapter in adapters:
            if text in f"{adapter.info.name} {adapter.info.backend}".lower():
                return adapter
    raise DeviceError(f"no device matches {wanted!r} (from use_device or WGPUKERNELS_DEVICE). Found {known}")


def _is_opengl(backend: str) -> bool:
    return backend.strip().lower() in ("opengl", "opengles", "gl", "gles")


def _opengl_request(wanted: int | str) -> str | None:
    """Name the setting that asks for OpenGL, if any does.

    wgpu's own variable may be meant for another library, so it is ignored when `wanted` is a string.
    """
    if isinstance(wanted, str):
        return f"{wanted!r} (from use_device or WGPUKERNELS_DEVICE)" if _is_opengl(wanted) else None
    backend = os.environ.get("WGPU_BACKEND_TYPE", "")
    return f"WGPU_BACKEND_TYPE={backend}" if _is_opengl(backend) else None
