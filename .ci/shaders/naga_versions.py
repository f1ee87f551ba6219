"""Checks that the naga which writes MSL and HLSL here is as near to wgpu's own as can be had.

wgpu's library for Linux has neither writer, and naga-wasm has no release before 30. dx12.py checks HLSL
with wgpu's own.
"""

import re
import subprocess
import sys
from pathlib import Path

from wgpu.backends.wgpu_native import lib_path

ACCEPTED_MISMATCH = ("29", "30")

# The library names its source files, for its panics.
[shipped] = {each.decode() for each in re.findall(rb"naga-(\d+\.\d+\.\d+)", Path(lib_path).read_bytes())}
script = 'import("naga-wasm").then((naga) => process.stdout.write(naga.nagaVersion))'
used = subprocess.check_output(["node", "-e", script], cwd=Path(__file__).parent, text=True)
print(f"wgpu has naga {shipped}; MSL and HLSL are written by naga {used}")
majors = shipped.partition(".")[0], used.partition(".")[0]
if majors[0] != majors[1] and majors != ACCEPTED_MISMATCH:
    sys.exit(f"Set naga-wasm to version {majors[0]} in .ci/shaders/package.json")
