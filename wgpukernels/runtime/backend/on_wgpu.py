"""What is particular to wgpu, the default runtime. `on_dawn` has the same names."""

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import wgpu

from .dxc import choose_compiler
from .matrices import MatrixShape

NAME = PACKAGE = "wgpu"
# With this feature the buffers of kernels can be mapped, so a transfer needs no staging buffer.
MAPPABLE = "mappable-primary-buffers"
# The features that kernels need for matrix units, which are taken where the adapter has them.
MATRIX_FEATURES: tuple[str, ...] = ()

_BOILERPLATE = r"[│┌·]|^\s*(Validation Error|Caused by:|In wgpu.*)?$"


@cache
def api() -> Any:
    """Give the library's private module, which has its C functions."""
    # Importing it loads the drivers, which importing this package must not do.
    from wgpu.backends.wgpu_native import _api

    return _api


def list_adapters() -> tuple[list[wgpu.GPUAdapter], str]:
    """List every adapter, and give what to tell a user who finds none of them usable."""
    if sys.platform == "win32":
        choose_compiler()
    return list(wgpu.gpu.enumerate_adapters_sync()), ""


def open_device(adapter: wgpu.GPUAdapter, features: list[str], limits: dict[str, int]) -> wgpu.GPUDevice:
    return adapter.request_device_sync(required_features=features, required_limits=limits)


def dx12_compiler(adapter: wgpu.GPUAdapter) -> str:
    """Name the compiler of a DirectX 12 adapter's shaders."""
    return choose_compiler()


def shader_target(backend: str) -> str:
    """Name the back end whose compilers' faults a shader must be rewritten for."""
    return backend


def matrix_shapes(device: wgpu.GPUDevice) -> tuple[MatrixShape, ...]:
    """List the products of the device's matrix units, which wgpu cannot reach."""
    return ()


def unchecked_module(device: wgpu.GPUDevice, source: str) -> wgpu.GPUShaderModule:
    """Compile WGSL with no bounds checks, and no counters in its loops."""
    ffi, code = api().ffi, source.encode()
    text = ffi.new("char[]", code)
    chain = {"sType": api().lib.WGPUSType_ShaderSourceWGSL}
    wgsl = ffi.new("WGPUShaderSourceWGSL *", {"chain": chain, "code": [text, len(code)]})
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.cast("WGPUChainedStruct *", wgsl)])
    module = api().libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, 0)
    return api().GPUShaderModule("", module, device)


def compile_fault(message: str) -> tuple[int | None, str]:
    """Read a compiler's error: give the line at fault, counted from 0, if it names one, and its reasons.

    Its excerpt of the source is left out, because that shows our code as well as the user's.
    """
    # The excerpt marks the function and then the expression, so the last mark gives the line.
    marked = re.findall(r"^ *(\d+) │.*\n[ │]*\^", message, re.MULTILINE)
    marked = marked or re.findall(r"┌─ \w*:(\d+):", message)
    reasons = [line.strip(" =") for line in message.splitlines() if not re.search(_BOILERPLATE, line)]
    reason = "\n".join(dict.fromkeys(reasons)).replace("Shader '' ", "")
    return int(marked[-1]) - 1 if marked else None, reason


def tick_seconds(device: wgpu.GPUDevice) -> float:
    """Give the unit of the device's timestamps."""
    return float(api().libf.wgpuQueueGetTimestampPeriod(device.queue._internal)) * 1e-9


def call_before_each(hook: Callable[[], None]) -> None:
    """Run `hook` before each later call on the library, in the thread that makes it. `Encoder` is exempt."""
    handler = api().error_handler
    capture = handler.capture

    def hooked(name: str) -> None:
        hook()
        capture(name)

    handler.capture = hooked
