"""The WebGPU library, which all other files take from here: wgpu, or Dawn if WGPUKERNELS_RUNTIME says so.

`webgpu` is the library itself, and both have the same Python interface. `runtime` is our module for what
differs: `on_wgpu` or `on_dawn`, which define the same names.
"""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = ["refusal", "runtime", "webgpu"]

_given = os.environ.get("WGPUKERNELS_RUNTIME", "")
_wanted = _given.strip().lower() or "wgpu"

# Why the wanted runtime cannot be used, if it cannot. This is raised when a GPU is first needed.
refusal = None
if _wanted not in ("wgpu", "dawn"):
    refusal = f'WGPUKERNELS_RUNTIME must be "wgpu" or "dawn", got {_given!r}'
elif _wanted == "dawn" and not find_spec("wgpudawn"):
    refusal = (
        "WGPUKERNELS_RUNTIME=dawn needs the wgpudawn package. Install wgpukernels with its `dawn` extra "
        '(`pip install ".[dawn]"` in its folder), or unset the variable'
    )

if TYPE_CHECKING or refusal or _wanted == "wgpu":
    import wgpu as webgpu

    from . import on_wgpu as runtime
else:
    import wgpudawn as webgpu

    from . import on_dawn as runtime
