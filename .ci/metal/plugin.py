"""A pytest plugin that makes the device a Mac's, and runs every kernel as MSL on the CPU: see building.py.

wgpu still holds the buffers. A submission runs its commands one at a time, before it returns.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from building import program
from wgpu import BufferUsage
from wgpu.backends.wgpu_native import GPUDevice, GPUQueue

from wgpukernels.runtime.backend.adapters import _all_adapters
from wgpukernels.runtime.backend.native import Encoder
from wgpukernels.runtime.shaders import pipelines

_MAC = {"device": "Apple M1", "backend_type": "Metal", "adapter_type": "IntegratedGPU"}
_finish, _submit = Encoder.finish, GPUQueue.submit


def _dispatch(
    device: Any, pipeline: Any, group: Any, width: int, height: int, depth: int = 1, *, backwards: bool
) -> None:
    library, lines, slots, sized = program(pipeline.compute["module"].code)
    queue = device.queue
    # A resource is a buffer, or the first bytes of one.
    resources = [entry["resource"] for entry in group.entries]
    buffers = [each["buffer"] if isinstance(each, dict) else each for each in resources]
    sizes = [each["size"] if isinstance(each, dict) else each.size for each in resources]
    contents = {buffer: np.array(queue.read_buffer(buffer)) for buffer in set(buffers)}
    memory = [*(contents[buffers[slot]] for slot in slots), np.array([sizes[slot] for slot in sized], "u4")]
    addresses = (ctypes.c_void_p * len(memory))(*(each.ctypes.data for each in memory))
    parted = (ctypes.c_int * 2)()
    if not library.dispatch(width, height, depth, backwards, addresses, parted):
        one, other = (
            "waits after\n" + "\n".join(lines[max(line - 4, 0) : line]) if line else "has ended"
            for line in parted
        )
        raise AssertionError(f"threads of {pipeline.label} part at a barrier. One {one}\nand another {other}")
    for buffer, values in contents.items():
        queue.write_buffer(buffer, 0, values)


class _Description:
    """Stands for an object that only `_dispatch` reads. Like wgpu's own, it can be a weak key."""

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)


def _description(_: Any, **given: Any) -> _Description:
    return _Description(**given)


def _on_the_driver(encode: Callable[..., None]) -> Callable[..., None]:
    def run(device: Any, *arguments: Any) -> None:
        encode(encoder := Encoder(device), *arguments)
        _submit(device.queue, [_finish(encoder)])

    return run


def _recorded(run: Callable[..., None]) -> Callable[..., None]:
    """Give a method of `Encoder` that keeps its command for the submission to run."""
    return lambda encoder, *given: (
        vars(encoder).setdefault("steps", []).append(partial(run, encoder.device, *given))
    )


def _run_steps(queue: GPUQueue, command_buffers: list[Any]) -> None:
    for each in command_buffers:
        if isinstance(each, list):
            for step in each:
                step()
        else:
            _submit(queue, [each])
    _submit(queue, [])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--backwards", action="store_true", help="run threads and workgroups from last to first")


def pytest_configure(config: pytest.Config) -> None:
    patch = pytest.MonkeyPatch().setattr
    for adapter in _all_adapters():
        if adapter.info["backend_type"] == "Vulkan":
            adapter.info.update(_MAC)
    patch(pipelines, "TRUSTS_KERNELS", False)  # so that every shader goes through `create_shader_module`
    patch(Encoder, "dispatch", _recorded(partial(_dispatch, backwards=config.getoption("--backwards"))))
    patch(Encoder, "finish", lambda encoder: vars(encoder).get("steps", []))
    patch(GPUQueue, "submit", _run_steps)
    for name in ("create_shader_module", "create_compute_pipeline", "create_bind_group"):
        patch(GPUDevice, name, _description)
    for name in ("copy", "clear"):
        patch(Encoder, name, _recorded(_on_the_driver(getattr(Encoder, name))))
    create_buffer = GPUDevice.create_buffer

    def create_readable(device: Any, *, usage: int, **others: Any) -> Any:
        extra = BufferUsage.COPY_SRC if usage & BufferUsage.UNIFORM else 0
        return create_buffer(device, usage=usage | extra, **others)

    patch(GPUDevice, "create_buffer", create_readable)
