"""Choosing DirectX 12's shader compiler, which wgpu fixes when it makes its one instance.

Windows has only FXC, which is many times slower than DXC. Left alone, wgpu takes any DXC on PATH, even one
that is too old for it, and then hides the adapters that lack shader model 6. So each DXC gets a trial.
"""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import wgpu

_LIBRARY = "dxcompiler.dll"
_TRIAL_KERNEL = "@compute @workgroup_size(1) fn main() {}"


@cache
def choose_compiler() -> str:
    """Make wgpu's instance with the first DXC that works, or else with FXC, and name that compiler."""
    backend = _backend()
    if backend._helpers._the_instance is not None:
        return "chosen by the program, which started wgpu first"
    for path in _installed():
        if _works(str(path)):
            backend.extras.set_instance_extras(dx12_compiler="dxc", dxc_path=str(path))
            return f"DXC ({path})"
    backend.extras.set_instance_extras(dx12_compiler="fxc")
    return "FXC"


def _backend() -> Any:
    # Importing it loads the drivers, which importing this package must not do.
    import wgpu.backends.wgpu_native.extras

    return wgpu.backends.wgpu_native


def _installed() -> Iterator[Path]:
    """Yield each DXC found beside wgpu's library, beside Python, on PATH, or in an SDK, the newest first."""
    kits = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Windows Kits", "10", "bin")
    # The library must be for Python's processor, which under emulation is not the machine's.
    processor = "arm64" if "ARM64" in sys.version else "x64" if sys.maxsize > 2**32 else "x86"
    sdks = sorted(kits.glob(f"10.*/{processor}"), key=_version, reverse=True)
    beside = [Path(each).parent for each in (_backend().lib_path, sys.executable or "")]
    for folder in dict.fromkeys([*beside, *map(Path, os.get_exec_path()), *sdks]):
        path = folder / _LIBRARY
        # A relative folder would load code from wherever the program happens to run.
        if path.is_absolute() and os.path.isfile(path):
            yield path


def _version(sdk: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", sdk.parent.name)]


def _works(path: str) -> bool:
    """Tell whether this DXC keeps every adapter that FXC has, and makes a kernel that DirectX accepts."""
    adapters = _adapters(dx12_compiler="dxc", dxc_path=path)
    if not adapters or len(adapters) < len(_adapters(dx12_compiler="fxc")):
        return False
    # Opening Windows' software adapter wakes no GPU.
    adapter = min(adapters, key=lambda each: each.info["adapter_type"] != "CPU")
    try:
        device = adapter.request_device_sync()
        module = device.create_shader_module(code=_TRIAL_KERNEL)
        device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
    except (wgpu.GPUError, RuntimeError):
        return False
    return True


def _adapters(**compiler: str) -> list[wgpu.GPUAdapter]:
    """List the DirectX 12 adapters that wgpu finds with this compiler.

    They come from a temporary instance of wgpu, which lasts only as long as they do.
    """
    backend = _backend()
    try:
        backend.extras.set_instance_extras(backends=["DX12"], **compiler)
        return list(wgpu.gpu.enumerate_adapters_sync())
    finally:
        instance, backend._helpers._the_instance = backend._helpers._the_instance, None
        if instance:
            backend.lib.wgpuInstanceRelease(instance)
