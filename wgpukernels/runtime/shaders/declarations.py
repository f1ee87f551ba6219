"""Reading WGSL's variables and types, for the code that rewrites a shader before wgpu compiles it.

`code` is WGSL with no comments. What cannot be read here is left for the compiler to refuse.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..limits import round_up

MAIN = re.compile(r"\bfn\s+main\s*\(([^{};]*)\)\s*\{")

_VARIABLE = re.compile(r"\bvar\s*<\s*(workgroup|storage\s*,\s*read_write)\s*,?\s*>\s*(\w+)\s*:([^;@]*);")


class Variable(NamedTuple):
    name: str
    type: str
    type_span: tuple[int, int]


def variables(code: str, space: str) -> list[Variable]:
    """List the variables that threads can write to, in the address space "workgroup" or "storage"."""
    found = _VARIABLE.finditer(code)
    return [Variable(each[2], each[3], each.span(3)) for each in found if each[1].startswith(space)]


def uses(code: str, name: str) -> Iterator[re.Match[str]]:
    """Find each place where a function uses the module's variable `name`.

    A local, a parameter or a struct's member of the same name does not count.
    """
    tokens = (
        rf"\bstruct\b[^}}]*}}|\.\s*{name}\b|[{{}}();]|\b(?P<use>{name})\b(?!\s*:)"
        rf"|(?P<local>\b(let|var|const)\b\s*(<[^>]*>\s*)?{name}\b)|\b(?P<parameter>{name})\b"
    )
    braces = parentheses = 0
    # A local of the same name hides the variable. These hold the depth of its scope: `declared_in` while its
    # declaration is being read, when it hides nothing yet, and `hidden_in` from then on.
    declared_in = hidden_in = math.inf
    for token in re.finditer(tokens, code):
        braces += (token[0] == "{") - (token[0] == "}")
        parentheses += (token[0] == "(") - (token[0] == ")")
        if token["local"] and braces:
            # A local in the parentheses of a `for` belongs to the body that follows.
            declared_in = braces + parentheses
        elif token["parameter"] and parentheses:
            hidden_in = 1
        elif token[0] == ";":
            declared_in, hidden_in = math.inf, min(declared_in, hidden_in)
        elif token[0] == "}" and braces < hidden_in:
            hidden_in = math.inf
        elif token["use"] and braces and hidden_in == math.inf:
            yield token


def closing(code: str, opening: int) -> int:
    """Give the place of the bracket that closes the one at `opening`."""
    depth = 0
    for bracket in re.compile(r"[][(){}]").finditer(code, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if not depth:
            return bracket.start()
    return len(code) - 1


def line_of(code: str, pattern: str) -> int | None:
    """Give the line of the first match, from 0."""
    found = re.search(pattern, code)
    return code.count("\n", 0, found.start()) if found else None


def items(text: str) -> list[str]:
    """Split a list at the commas that no bracket holds."""
    found, parentheses, angles = [""], 0, 0
    for token in re.findall(r"<<|\w+\s*<(?!<)|.", text, re.DOTALL):
        parentheses += (token == "(") - (token == ")")
        if not parentheses:  # within them, > may be an operator
            angles += (token != "<<" and token.endswith("<")) - (token == ">")
        if token == "," and not (parentheses or angles):
            found.append("")
        else:
            found[-1] += token
    return [" ".join(item.split()) for item in found if item.strip()]


def resolved(code: str, kind: str) -> str:
    """Give the type that an alias stands for."""
    alias = re.search(rf"\balias\s+{re.escape(kind := kind.strip())}\s*=([^;]*);", code)
    return resolved(code.replace(alias[0], ""), alias[1]) if alias else kind


def array_parts(kind: str) -> list[str]:
    """Give an array's element type and any fixed length, or nothing for another type."""
    inside = re.fullmatch(r"array\s*<(.*)>", kind, re.DOTALL)
    return items(inside[1]) if inside else []


def members(code: str, kind: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name and type of each member of a struct, with the code to look that type up in.

    That code leaves this struct out, so that a struct which contains itself cannot cause endless recursion.
    """
    if struct := re.search(rf"\bstruct\s+{re.escape(kind)}\s*\{{([^}}]*)\}}", code):
        for member in items(struct[1]):
            attributes_and_name, _, member_kind = member.partition(":")
            yield re.split(r"\W", attributes_and_name.strip())[-1], member_kind, code.replace(struct[0], "")


def length(code: str, text: str) -> int | None:
    """Work out an array's length, if it is a product of numbers and of constants that are numbers."""
    factors = []
    for factor in map(str.strip, text.split("*")):
        constant = re.search(rf"\bconst\s+{re.escape(factor)}\s*(?::\s*\w+\s*)?=\s*(\w+)\s*;", code)
        factors.append((constant[1] if constant else factor).rstrip("iu"))
    return math.prod(map(int, factors)) if all(map(str.isdecimal, factors)) else None


def least_workgroup_bytes(code: str) -> int:
    """Give a lower bound on a shader's workgroup memory, so that we can check the device's limit.

    wgpu does not check it (gfx-rs/wgpu#9732). The count follows WebGPU's, where arrays' lengths are known.
    """
    return sum(round_up(_least_bytes(code, each.type), 16) for each in variables(code, "workgroup"))


def _least_bytes(code: str, kind: str) -> int:
    if len(array := array_parts(kind := resolved(code, kind))) == 2:
        element = 16 if resolved(code, array[0]).startswith("vec3") else _least_bytes(code, array[0])
        return (length(code, array[1]) or 1) * element
    vector = re.match(r"vec(\d)", kind)
    inside = sum(_least_bytes(rest, each) for _, each, rest in members(code, kind))
    return inside or 4 * (int(vector[1]) if vector else 1)
