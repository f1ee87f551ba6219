"""Compiling a user's WGSL, so that a mistake shows the user's own line. It keeps its bounds checks."""

import re
from collections.abc import Callable, Iterator

from ..backend.library import runtime
from ..device import Device
from ..errors import DeviceError, DeviceLostError
from .bindings import Shader
from .pipelines import Pipeline
from .templates import Kernel
from .user_shaders import adapted

_COMMENT = re.compile(r"//.*|/\*")
_BLOCK_MARK = re.compile(r"/\*|\*/")
# wgpu's compilers recurse into an expression, and abort the process when the stack runs out.
_MOST_OPERATORS = 500
_MOST_NESTING = 32


def plain_code(name: str, text: object) -> str:
    """Check the text, and blank its comments. Every other character keeps its line and column."""
    if not isinstance(text, str):
        raise TypeError(f"{name} must be WGSL in a str, got {type(text).__name__}")
    code = _uncommented(text)
    for place, reason in _hazards(code):
        raise mistake(name, text, code.count("\n", 0, place), reason)
    return code


def _uncommented(text: str) -> str:
    code, position = "", 0
    while start := _COMMENT.search(text, position):
        end, depth = start.end(), int(start[0] == "/*")
        while depth and (mark := _BLOCK_MARK.search(text, end)):  # block comments nest
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        if depth:
            break
        code, position = (
            code + text[position : start.start()] + re.sub(".", " ", text[start.start() : end]),
            end,
        )
    return code + text[position:]


def _hazards(code: str) -> Iterator[tuple[int, str]]:
    """Yield the place and reason of each mistake on which wgpu would abort instead of raising."""
    if "\0" in code:
        yield code.index("\0"), "it holds a NUL character"
    if "/*" in code:
        yield code.index("/*"), "this comment does not end"
    # This measures the longest chain of operators. For each open bracket it keeps three counts: the operators
    # in the current item (an argument or a statement), the longest chain in brackets within that item, and
    # the longest chain in the items before it.
    levels = [[0, 0, 0]]
    for token in re.finditer(r"[][(){},;]|[-+*/%&|^~!<]", code):
        operators, inner, earlier = levels[-1]
        if token[0] in "([{":
            levels.append([0, 0, 0])
        elif token[0] in ")]}" and len(levels) > 1:
            levels.pop()
            levels[-1][1] = max(levels[-1][1], operators + inner, earlier)
            if token[0] == "}":  # which ends a statement
                levels[-1] = [0, 0, 0]
        elif token[0] in ",;":
            levels[-1] = [0, 0, max(operators + inner, earlier)]
        else:
            levels[-1][0] += 1
        if len(levels) > _MOST_NESTING + 1:
            yield token.start(), f"brackets may nest at most {_MOST_NESTING} deep"
        if sum(levels[-1][:2]) > _MOST_OPERATORS:
            yield token.start(), f"an expression may chain at most {_MOST_OPERATORS} operators"


def mistake(name: str, text: str, line: int | None, reason: str) -> ValueError:
    """Make the error for a mistake in a user's WGSL. It quotes `line`, counted from 0, if that is known."""
    lines = text.split("\n")
    if line is None or not 0 <= line < len(lines):
        return ValueError(f"{name} is not valid: {reason}")
    return ValueError(
        f"line {line + 1} of {name} is not valid:\n\n    {lines[line].strip()[:200]}\n\n{reason}"
    )


def compiled(device: Device, shader: Shader, explain: Callable[[int | None, str], ValueError]) -> Pipeline:
    """Compile a user's shader for this device, or find it in the cache.

    If it is not valid, `explain` makes the error from the line at fault, counted from 0, and the reasons.
    """
    limits = device.handle.limits
    most = limits["max-compute-workgroup-storage-size"], limits["max-uniform-buffers-per-shader-stage"]
    shader, fault = adapted(shader, runtime.shader_target(device.info.backend), *most)
    if fault:
        raise explain(*fault)
    try:
        return device.pipelines.get(Kernel("user/kernel", (), given=shader), ())
    except DeviceLostError:
        raise
    except DeviceError as error:
        raise explain(*runtime.compile_fault(str(error.__cause__))) from None
