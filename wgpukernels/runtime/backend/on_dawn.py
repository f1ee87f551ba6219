"""What is particular to Dawn, the optional runtime. `on_wgpu` has the same names, and says what each is for.

Much of this is private in wgpudawn, which is why its version is pinned.
"""

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from threading import get_ident
from typing import Any

import wgpudawn

from .matrices import MatrixShape

NAME, PACKAGE = "dawn", "wgpudawn"
MAPPABLE = "buffer-map-extended-usages"
MATRIX_FEATURES = ("chromium-experimental-subgroup-matrix", "shader-f16", "subgroups")

# These let adapters offer their matrix units.
_ADAPTER_TOGGLES = ("allow_unsafe_apis", "use_vulkan_memory_model", "vulkan_enable_f16_on_nvidia")
# A warning that Dawn prints, with its lines of context.
_WARNING = re.compile(rb"(?m)^Warning: (.*)\n(?:(?: - While .*|    at .*)?\r?\n)*")

# The type and message of each thread's first error that has not been raised yet.
_errors: dict[int, tuple[type[Exception], str]] = {}
_before_calls: list[Callable[[], None]] = []


@cache
def api() -> Any:
    from wgpudawn.backends.dawn import _api, _helpers

    def keep(kind: str, message: str) -> None:
        message = re.sub(r"(?<!\w)'([^'\n]+)'", r"`\1`", message)  # names are quoted as wgpu quotes them
        _errors.setdefault(get_ident(), (_helpers.ERROR_TYPES.get(kind, wgpudawn.GPUError), message))

    # wgpudawn keeps all threads' errors in one list, so a failed call could pass and another raise.
    _api.error_handler.handle_error = keep
    for name in filter(re.compile("wgpu").match, dir(_api.libf)):
        setattr(_api.libf, name, _checked(getattr(_api.lib, name), name.startswith("wgpuDeviceCreate")))
    return _api


def _checked(function: Callable[..., Any], needs_device: bool) -> Callable[..., Any]:
    """Wrap a C function, so that it raises the error that Dawn reports to this thread during the call."""

    def call(*arguments: Any) -> Any:
        for hook in _before_calls:
            hook()
        if needs_device:
            _refuse_if_lost(arguments[0])
        try:
            result = function(*arguments)
        finally:
            error = _errors.pop(get_ident(), None)
        if error:
            raise error[0](error[1])
        return result

    return call


def _refuse_if_lost(device: Any) -> None:
    """Fail as wgpu does on a lost device, where Dawn's calls silently do nothing."""
    native = api()
    loss = native.ffi.new("WGPUFutureWaitInfo *", [native.libf.wgpuDeviceGetLostFuture(device)])
    native.libf.wgpuInstanceWaitAny(native.get_wgpu_instance(), 1, loss, 0)
    if loss.completed:
        raise wgpudawn.GPUError("the device is lost")


def _extras() -> Any:
    from wgpudawn.backends.dawn import extras

    return extras


@contextmanager
def _caught_warnings() -> Iterator[list[str]]:
    """Collect the warnings that Dawn prints, in a list that is complete once the statement ends.

    Dawn has no switch for them, so this diverts the standard error stream, and passes on any other lines.
    """
    said: list[str] = []
    with ExitStack() as stack:
        with suppress(OSError):  # there may be no such stream, or no folder for the file
            stream = stack.enter_context(open(os.dup(2), "wb"))
            held = stack.enter_context(tempfile.TemporaryFile())

            @stack.callback
            def restore() -> None:
                os.dup2(stream.fileno(), 2)
                held.seek(0)
                text = held.read()
                stream.write(_WARNING.sub(b"", text))
                said.extend(each.decode(errors="replace").strip(".!\r") for each in _WARNING.findall(text))

            os.dup2(held.fileno(), 2)
        yield said


def _new_adapters() -> tuple[list[wgpudawn.GPUAdapter], str]:
    """List the adapters anew, with Dawn's reasons for leaving any out."""
    with _caught_warnings() as said:
        # The public function would list two cards of one model as one.
        adapters = api().gpu._enumerate_all_adapters()
    for place, adapter in enumerate(adapters):
        adapter.identity = adapter.info, sum(each.info == adapter.info for each in adapters[:place])
    return adapters, "; ".join(each for each in dict.fromkeys(said) if "artificially reduced" not in each)


def list_adapters() -> tuple[list[wgpudawn.GPUAdapter], str]:
    # If the program has started Dawn already, its own toggles stay.
    with suppress(RuntimeError):
        _extras().set_instance_extras(enable_toggles=_ADAPTER_TOGGLES)
    adapters, reasons = _new_adapters()
    advice = (
        "Dawn refuses some drivers that wgpu takes, such as Mesa 22's lavapipe"
        + (f" (it said: {reasons})" if reasons else "")
        + ". Update the driver, or unset WGPUKERNELS_RUNTIME. "
    )
    kinds = {each.info["adapter_type"] for each in adapters if each.info["backend_type"] != "Null"}
    if reasons and kinds == {"CPU"}:
        warnings.warn(f"found only a software adapter. {advice}", stacklevel=2)
    return adapters, advice


def open_device(
    adapter: wgpudawn.GPUAdapter, features: list[str], limits: dict[str, int]
) -> wgpudawn.GPUDevice:
    # An adapter opens only one device, so take a new one for the same GPU.
    unused = [each for each in _new_adapters()[0] if each.identity == adapter.identity]
    if not unused:
        raise RuntimeError("Dawn no longer finds it")
    device = _extras().request_device_sync(
        unused[0],
        # Without this feature, only one thread at a time may use the device.
        required_features=["implicit-device-synchronization", *features],
        required_limits=limits,
        # Workgroup memory is cleared by the kernels that need it, as it must be under wgpu.
        enable_toggles=["disable_workgroup_init"],
        # Timestamps are otherwise made coarse, as a browser needs.
        disable_toggles=["timestamp_quantization"],
    )
    # Dawn grants WebGPU's default where less is asked for.
    device.limits.update(limits)
    device.queue.write_buffer = partial(_write_buffer, device._internal, device.queue._internal)
    device.create_buffer = partial(_create_buffer, device)
    return device


def _create_buffer(device: wgpudawn.GPUDevice, **options: Any) -> wgpudawn.GPUBuffer:
    """Allocate a buffer. If there is no room, first make Dawn free the memory of those that were dropped."""
    with suppress(wgpudawn.GPUOutOfMemoryError):
        return type(device).create_buffer(device, **options)
    # It frees that memory in a submission, and only once an earlier submission has ended.
    device.queue.submit([])
    with suppress(RuntimeError):  # a lost device, which the allocation reports
        device.queue.on_submitted_work_done_sync()
    device.queue.submit([])
    return type(device).create_buffer(device, **options)


def _write_buffer(device: Any, queue: Any, buffer: wgpudawn.GPUBuffer, offset: int, data: Any) -> None:
    """Upload some bytes, or fail if the device is lost.

    wgpudawn's own method borrows from a memoryview. If an exception leaves that in a reference cycle, Python
    3.11 crashes when it collects it.
    """
    source = api().ffi.from_buffer(data)
    api().libf.wgpuQueueWriteBuffer(queue, buffer._internal, offset, source, len(source))
    _refuse_if_lost(device)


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


def compile_fault(message: str) -> tuple[int | None, str]:
    first = re.search(r":(\d+):\d+ error: ", message)
    # An excerpt is a line of source with a line of marks under it.
    text = re.sub(
        r"(?m)^.*\n\s*\^+$|^ - While .*|Error while parsing WGSL: |:\d+:\d+ (error: )?", "", message
    )
    return int(first[1]) - 1 if first else None, "\n".join(filter(str.strip, text.splitlines()))


def tick_seconds(device: wgpudawn.GPUDevice) -> float:
    return 1e-9


call_before_each = _before_calls.append
