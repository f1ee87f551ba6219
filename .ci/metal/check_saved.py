"""Checks that each saved shader can be given Metal's barriers, and that naga then translates it to MSL."""

import sys
from pathlib import Path

from building import as_msl

from wgpukernels.runtime.shaders.barriers import incurable_uses, with_firm_barriers
from wgpukernels.runtime.shaders.templates import BARRIER_ZERO

paths = sorted(Path(sys.argv[1]).glob("*.wgsl"))
for path in paths:
    code = path.read_text(encoding="utf-8")
    try:
        for line, reason in incurable_uses(code):
            raise ValueError(f"line {line + 1}: {reason}")
        as_msl(with_firm_barriers(code, BARRIER_ZERO, "Metal"))
    except ValueError as error:
        sys.exit(f"{path}: {error}")
print(f"Metal's barriers: {len(paths)} passed")
