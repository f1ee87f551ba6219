"""The `info` command."""

import platform
from importlib.metadata import distributions

from ..runtime.device import current_device, devices
from ..runtime.limits import WORD, format_bytes


def info() -> int:
    """List the adapters, and the versions in use."""
    found = [each for name in ("wgpukernels", "wgpu", "numpy") for each in list(distributions(name=name))[:1]]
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
    return 0
