"""Fitting a user's shader to a back end, so that it runs there as WGSL says or is refused."""

import re
from dataclasses import replace
from functools import lru_cache

from .barriers import incurable_uses, with_firm_barriers
from .bindings import Shader
from .declarations import closing, least_workgroup_bytes, line_of
from .pipelines import MAX_PIPELINES
from .templates import with_dry_run

# Why a shader is refused: the line to blame, counted from 0, if there is one, and the reason.
Fault = tuple[int | None, str]

# The uniform that is added to a user's shader. It holds zero, and serves the dry run and the barriers.
_ZERO = "wk_zero"
# Of Metal's 31 buffer slots, that uniform takes one and wgpu keeps one. Asking for more loses the device.
_MOST_METAL_BINDINGS = 29


@lru_cache(MAX_PIPELINES)
def adapted(
    shader: Shader, backend: str, most_workgroup_bytes: int, most_uniforms: int
) -> tuple[Shader, Fault | None]:
    """Rewrite a user's shader for a back end, and give the first reason, if any, why it cannot run there.

    The source must have no comments, and its line numbers do not change.
    """
    layout = shader.layout
    code = shader.source if backend == "Vulkan" else _with_lasting_lets(shader.source)
    bindings = layout.num_storage_buffers + layout.num_uniform_buffers
    faults: list[Fault] = []
    if layout.num_uniform_buffers >= most_uniforms:
        faults.append(
            (None, f"it has {layout.num_uniform_buffers} uniforms, and the limit is {most_uniforms - 1}")
        )
    if backend == "Metal":
        faults += incurable_uses(code)
        if bindings > _MOST_METAL_BINDINGS:
            faults.append((None, f"it has {bindings} bindings, and Metal allows {_MOST_METAL_BINDINGS}"))
    code = with_firm_barriers(code, _ZERO, backend)
    if (size := least_workgroup_bytes(code)) > most_workgroup_bytes:
        reason = f"it takes {size:,} bytes of workgroup memory, and the limit is {most_workgroup_bytes:,}"
        if size > least_workgroup_bytes(shader.source):
            reason += "; on Metal a variable counts twice, unless it is an array that always has a subscript"
        faults.append((line_of(code, r"<\s*workgroup"), reason))
    code = with_dry_run(code, _ZERO) + f"\n@group(0) @binding({bindings}) var<uniform> {_ZERO}: u32;\n"
    layout = replace(layout, num_uniform_buffers=layout.num_uniform_buffers + 1)
    return Shader(code, layout, shader.buffers), next(iter(faults), None)


def _with_lasting_lets(code: str) -> str:
    """Turn a loop's `let` into a `var` if its `continuing` statement uses it, so that it keeps its value.

    In MSL and HLSL, naga computes such a `let` again there, from variables that may have changed since
    (gfx-rs/wgpu#9815). Pointers are left alone.
    """
    for loop in re.finditer(r"\bloop\s*\{", code):
        body = code[loop.end() : closing(code, loop.end() - 1)]
        blocks = re.finditer(r"\bcontinuing\s*\{", body)
        used = " ".join(body[block.end() : closing(body, block.end() - 1)] for block in blocks)
        for let in re.finditer(r"\blet\s+(\w+)[^=]*=(?![\s(]*&)", body):
            if re.search(rf"\b{let[1]}\b", used):
                at = loop.end() + let.start()
                code = f"{code[:at]}var{code[at + 3 :]}"
    return code
