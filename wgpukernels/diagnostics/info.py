"""The `info` command."""

import platform
from importlib.metadata import distributions

from ..runtime.backend.library import runtime
from ..runtime.device import current_device, devices
from ..runtime.limits import WORD, format_bytes
from ..runtime.tuning.files import tuning_path

_UNTUNED = "the defaults for this kind of adapter; `python -m wgpukernels tune` measures it"


def info() -> int:
    """List the adapters, and the versions, runtime and tuning in use."""
    packages = ("wgpukernels", runtime.PACKAGE, "numpy")
    found = [each for name in packages for each in list(distributions(name=name))[:1]]
    versions = ", ".join(f"{each.name} {each.version}" for each in found)
    print(f"{versions}; Python {platform.python_version()} on {platform.platform()}")
    device = current_device()
    for each in devices():
        mark = "*" if each == device.info else " "
        print(f"{mark} {each.index}: {each.name} ({each.backend}, {each.kind}) {each.driver}")
    limits = device.limits
    print(
        f"* is in use: {limits.storage_bindings} storage bindings of {format_bytes(limits.page_words * WORD)}"
    )
    print(f"Runtime: {runtime.NAME}")
    shapes = [
        f"{each.m} x {each.n} x {each.k} {each.component} to {each.result}"
        for each in device.limits.matrix_shapes
    ]
    print(f"Matrix shapes: {', '.join(shapes) or 'none'}")
    if device.dx12_compiler:
        print(f"Shader compiler: {device.dx12_compiler}")
    budget = format_bytes(limits.memory_bytes) if limits.memory_bytes else "what the driver grants"
    print(f"Memory budget: {budget}")
    untuned = device.tuning is device.default_tuning
    print(f"Tuning: {_UNTUNED if untuned else f'stored in {tuning_path(device.info)}'}")
    return 0
