"""WGSL promises that workgroup memory starts at zero, but wgpu leaves that out. This adds it."""

import re

from .declarations import MAIN, array_parts, items, members, resolved, variables

_SIZE = re.compile(r"@\s*workgroup_size\s*\(([^@{};]*?)\)\s*(?:@[^{};]*)?fn\s+main\b")
_INDEX = r"@\s*builtin\s*\(\s*local_invocation_index\s*\)\s*(\w+)"


def with_zeroing(code: str) -> str:
    """Make `main` start by clearing the shader's workgroup variables.

    `code` must have no comments, and its line numbers do not change. Code that cannot be read here is left
    for the compiler to refuse.
    """
    shared, main, size = variables(code, "workgroup"), MAIN.search(code), _SIZE.search(code)
    if not (shared and main and size):
        return code
    threads = " * ".join(f"u32({each})" for each in items(size[1]))
    body = "".join(_zeroing(code, name, kind, 0, is_shared=False) for name, kind, _ in shared)
    thread, parameter = _thread_index(code, main[1])
    start = f"fn main({parameter}{main[1]}) {{ wk_clear({thread}, {threads});"
    lines = "\n" * (main[0].count("\n") - main[1].count("\n"))
    function = f"\nfn wk_clear(wk_thread: u32, wk_threads: u32) {{ {body}workgroupBarrier(); }}\n"
    return code[: main.start()] + start + lines + code[main.end() :] + function


def _zeroing(code: str, place: str, kind: str, depth: int, *, is_shared: bool) -> str:
    """Give the WGSL that clears `place`, which is of the type `kind`.

    The threads share out the elements of an outermost array, and `is_shared` says that `place` is within one.
    The first thread clears anything else.
    """
    if len(array := array_parts(kind := resolved(code, kind))) == 2:
        at, (first, step) = f"wk_at{depth}", ("0u", "1u") if is_shared else ("wk_thread", "wk_threads")
        element = _zeroing(code, f"{place}[{at}]", array[0], depth + 1, is_shared=True)
        return f"for (var {at} = {first}; {at} < u32({array[1]}); {at} += {step}) {{ {element}}} "
    if inside := list(members(code, kind)):
        return "".join(
            _zeroing(rest, f"{place}.{name}", each, depth, is_shared=is_shared) for name, each, rest in inside
        )
    store = f"atomicStore(&{place}, 0); " if re.match(r"atomic\b", kind) else f"{place} = {kind}(); "
    return store if is_shared else f"if wk_thread == 0u {{ {store}}} "


def _thread_index(code: str, parameters: str) -> tuple[str, str]:
    """Give WGSL for the thread's number in `main`, and any parameter that must be added for it."""
    if own := re.search(_INDEX, parameters):
        return own[1], ""
    for name, kind in re.findall(r"(\w+)\s*:\s*(\w+)", parameters):
        if member := re.search(rf"\bstruct\s+{kind}\s*\{{[^}}]*{_INDEX}", code):
            return f"{name}.{member[1]}", ""
    return "wk_thread", "@builtin(local_invocation_index) wk_thread: u32, "
