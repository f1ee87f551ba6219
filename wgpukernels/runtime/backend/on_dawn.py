"""What is particular to Dawn, the optional runtime. `on_wgpu` has the same names, and says what each is for.

Much of this is private in wgpudawn, which is why its version is pinned.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from threading import get_ident
from typing import Any

import wgpudawn

from .matrices import MatrixShape

NAME, PACKAGE = "dawn", "wgpudawn"
MAPPABLE = "buffer-map-extended-usages"
# Without this, Dawn lets only one thread at a time use a device.
NEEDED_FEATURES = ("implicit-device-synchronization",)
MATRIX_FEATURES = ("chromium-experimental-subgroup-matrix", "shader-f16", "subgroups")

# The first three let adapters offer their matrix units. Kernels clear their own workgroup memory, as they
# must under wgpu.
_TOGGLES_ON = (
    "allow_unsafe_apis",
    "use_vulkan_memory_model",
    "vulkan_enable_f16_on_nvidia",
    "disable_workgroup_init",
)
# Timestamps are otherwise rounded to 65 microseconds, as a browser needs.
_TOGGLES_OFF = ("timestamp_quantization",)

# Each thread's first error that has not been raised yet.
_errors: dict[int, Exception] = {}
_before_calls: list[Callable[[], None]] = []


@cache
def api() -> Any:
    from wgpudawn.backends.dawn import _api, _helpers

    def keep(kind: str, message: str) -> None:
        _errors.setdefault(get_ident(), _helpers.ERROR_TYPES.get(kind, wgpudawn.GPUError)(message))

    # wgpudawn keeps all threads' errors in one list, so one thread could raise another's, which would go on.
    _api.error_handler.handle_error = keep
    for name in filter(re.compile("wgpu").match, dir(_api.libf)):
        setattr(_api.libf, name, _checked(getattr(_api.lib, name)))
    return _api


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a C function, so that it raises the error that Dawn reports to this thread during the call."""

    def call(*arguments: Any) -> Any:
        for hook in _before_calls:
            hook()
        try:
            result = function(*arguments)
        finally:
            error = _errors.pop(get_ident(), None)
        if error:
            raise error
        return result

    return call


def _extras() -> Any:
    from wgpudawn.backends.dawn import extras

    return extras


@contextmanager
def _held_stderr() -> Iterator[list[str]]:
    """Keep Dawn's remarks about limits off the standard error stream.

    The other lines are written once the statement ends, and are also put in the list that it is given.
    """
    lines: list[str] = []
    with ExitStack() as stack:
        with suppress(OSError):  # there may be no such stream, or no folder for the file
            stream = stack.enter_context(open(os.dup(2), "wb"))
            held = stack.enter_context(tempfile.TemporaryFile())

            @stack.callback
            def restore() -> None:
                os.dup2(stream.fileno(), 2)
                held.seek(0)
                kept = [line for line in held if b"artificially reduced" not in line]
                stream.writelines(kept)
                lines.extend(line.decode(errors="replace").strip() for line in kept)

            os.dup2(held.fileno(), 2)
        yield lines


def list_adapters() -> tuple[list[wgpudawn.GPUAdapter], str]:
    # If the program has started Dawn already, its own toggles stay.
    with suppress(RuntimeError):
        _extras().set_instance_extras(enable_toggles=_TOGGLES_ON, disable_toggles=_TOGGLES_OFF)
    with _held_stderr() as lines:
        # The public function would list two cards of one model as one.
        adapters = api().gpu._enumerate_all_adapters()
    reasons = [line.removeprefix("Warning: ").rstrip(".!") for line in lines if line.startswith("Warning: ")]
    said = f" (it said: {'; '.join(reasons)})" if reasons else ""
    return adapters, (
        f"Dawn refuses some drivers that wgpu takes, such as Mesa 22's lavapipe{said}. "
        "Update the driver, or unset WGPUKERNELS_RUNTIME. "
    )


def dx12_compiler(adapter: wgpudawn.GPUAdapter) -> str:
    return "DXC" if "use_dxc" in _extras().get_toggles(adapter) else "FXC"


def shader_target(backend: str) -> str:
    # The faults on Metal are those of naga's MSL, and Dawn's compiler would refuse the cure for barriers.
    return "Vulkan" if backend == "Metal" else backend


def matrix_shapes(device: wgpudawn.GPUDevice) -> tuple[MatrixShape, ...]:
    if not device.features >= {"chromium-experimental-subgroup-matrix", "subgroups"}:
        return ()
    types = {"i8", "u8", "i32", "u32", "f32", *(["f16"] if "shader-f16" in device.features else [])}
    keys = ("component_type", "result_component_type", "m", "n", "k", "max_subgroup_size")
    return tuple(
        MatrixShape(*(each[key] for key in keys))
        for each in _extras().get_adapter_properties(device.adapter).get("subgroup_matrix_configs", ())
        # Where the size is a range, the driver picks one for each pipeline, and does not say which.
        if each["min_subgroup_size"] == each["max_subgroup_size"] > 0
        and {each["component_type"], each["result_component_type"]} <= types
    )


def unchecked_module(device: wgpudawn.GPUDevice, source: str) -> wgpudawn.GPUShaderModule:
    # Dawn can drop bounds checks only for a whole device, and other kernels need theirs.
    return device.create_shader_module(code=source)


def touch(device: wgpudawn.GPUDevice) -> None:
    # Calls on a lost device do nothing and report nothing, so ask whether the loss has happened.
    native = api()
    loss = native.ffi.new("WGPUFutureWaitInfo *", [native.libf.wgpuDeviceGetLostFuture(device._internal)])
    native.libf.wgpuInstanceWaitAny(native.get_wgpu_instance(), 1, loss, 0)
    if loss.completed:
        raise wgpudawn.GPUError("the device is lost")


def tick_seconds(device: wgpudawn.GPUDevice) -> float:
    return 1e-9


call_before_each = _before_calls.append
