"""WGSL promises that workgroup memory starts at zero, but wgpu leaves that out. This adds it."""

import math
import re
from collections.abc import Iterator

_VARIABLE = re.compile(r"\bvar\s*<\s*workgroup\s*,?\s*>\s*(\w+)\s*:([^;@]*);")
_MAIN = re.compile(r"\bfn\s+main\s*\(([^{};]*)\)\s*\{")
_SIZE = re.compile(r"@\s*workgroup_size\s*\(([^@{};]*?)\)\s*(?:@[^{};]*)?fn\s+main\b")
_INDEX = r"@\s*builtin\s*\(\s*local_invocation_index\s*\)\s*(\w+)"


def with_zeroing(code: str) -> str:
    """`code` has no comments, and keeps its lines. What cannot be read is left for the compiler to refuse."""
    variables, main, size = _VARIABLE.findall(code), _MAIN.search(code), _SIZE.search(code)
    if not (variables and main and size):
        return code
    threads = " * ".join(f"u32({each})" for each in _items(size[1]))
    body = "".join(_zeroing(code, name, kind, 0, is_shared=False) for name, kind in variables)
    thread, parameter = _thread_index(code, main[1])
    start = f"fn main({parameter}{main[1]}) {{ wk_zero({thread}, {threads});"
    lines = "\n" * (main[0].count("\n") - main[1].count("\n"))
    function = f"\nfn wk_zero(wk_thread: u32, wk_threads: u32) {{ {body}workgroupBarrier(); }}\n"
    return code[: main.start()] + start + lines + code[main.end() :] + function


def least_workgroup_bytes(code: str) -> int:
    """Count the lengths that are numbers, or constants that are. wgpu does not check the limit."""
    return sum(_least_bytes(code, kind) for _, kind in _VARIABLE.findall(code))


def _items(text: str) -> list[str]:
    """Split a list at the commas that no bracket holds."""
    items, depth = [""], 0
    for token in re.findall(r"<<|\w+\s*<(?!<)|.", text, re.DOTALL):
        depth += (token == "(" or (token != "<<" and token.endswith("<"))) - (token in ")>")
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return [" ".join(item.split()) for item in items if item.strip()]


def _resolved(code: str, kind: str) -> str:
    alias = re.search(rf"\balias\s+{re.escape(kind := kind.strip())}\s*=([^;]*);", code)
    return _resolved(code.replace(alias[0], ""), alias[1]) if alias else kind


def _array(kind: str) -> list[str]:
    """Give the element type and the length, or nothing."""
    inside = re.fullmatch(r"array\s*<(.*)>", kind, re.DOTALL)
    return items if inside and len(items := _items(inside[1])) == 2 else []


def _members(code: str, kind: str) -> Iterator[tuple[str, str, str]]:
    """Give each one's name and type, and the code without this struct, so that a cycle ends."""
    if struct := re.search(rf"\bstruct\s+{re.escape(kind)}\s*\{{([^}}]*)\}}", code):
        for member in _items(re.sub(r"@\s*\w+\s*\([^)]*\)", "", struct[1])):
            name, _, member_kind = member.partition(":")
            yield name.strip(), member_kind, code.replace(struct[0], "")


def _zeroing(code: str, place: str, kind: str, depth: int, *, is_shared: bool) -> str:
    """An outermost array is shared out among the threads. Whatever lies outside one is the first thread's."""
    if array := _array(kind := _resolved(code, kind)):
        at, (first, step) = f"wk_at{depth}", ("0u", "1u") if is_shared else ("wk_thread", "wk_threads")
        element = _zeroing(code, f"{place}[{at}]", array[0], depth + 1, is_shared=True)
        return f"for (var {at} = {first}; {at} < u32({array[1]}); {at} += {step}) {{ {element}}} "
    if members := list(_members(code, kind)):
        return "".join(
            _zeroing(rest, f"{place}.{name}", each, depth, is_shared=is_shared)
            for name, each, rest in members
        )
    store = f"atomicStore(&{place}, 0); " if re.match(r"atomic\b", kind) else f"{place} = {kind}(); "
    return store if is_shared else f"if wk_thread == 0u {{ {store}}} "


def _least_bytes(code: str, kind: str) -> int:
    if array := _array(kind := _resolved(code, kind)):
        factors = [_number(code, factor.strip()) for factor in array[1].split("*")]
        return math.prod(factors) * _least_bytes(code, array[0])
    vector = re.match(r"vec(\d)", kind)
    members = sum(_least_bytes(rest, each) for _, each, rest in _members(code, kind))
    return members or 4 * (int(vector[1]) if vector else 1)


def _number(code: str, text: str) -> int:
    constant = re.search(rf"\bconst\s+{re.escape(text)}\s*(?::\s*\w+\s*)?=\s*(\w+)\s*;", code)
    digits = (constant[1] if constant else text).rstrip("iu")
    return int(digits) if digits.isdecimal() else 1


def _thread_index(code: str, parameters: str) -> tuple[str, str]:
    """Give WGSL for the thread's number in `main`, and any parameter that must be added for it."""
    if own := re.search(_INDEX, parameters):
        return own[1], ""
    for name, kind in re.findall(r"(\w+)\s*:\s*(\w+)", parameters):
        if member := re.search(rf"\bstruct\s+{kind}\s*\{{[^}}]*{_INDEX}", code):
            return f"{name}.{member[1]}", ""
    return "wk_thread", "@builtin(local_invocation_index) wk_thread: u32, "
