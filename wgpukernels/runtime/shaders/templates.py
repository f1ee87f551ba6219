"""WGSL templates and their uniform parameters."""

import re
import struct
from collections.abc import Hashable, Mapping
from functools import cache
from typing import NamedTuple

import jinja2
import numpy as np

from .bindings import Shader, assign_slots
from .declarations import MAIN, array_parts, members, resolved, variables

Params = Mapping[str, int | float]
ParamFields = tuple[tuple[str, str], ...]

GRID_FIELDS: ParamFields = (("first_group", "u32"), ("grid_width", "u32"))
# WGSL for the zero that barriers.py needs, whose value the compiler cannot know. It is zero because no grid
# is 65,536 wide. `params.zero` will not do: if only some threads start a loop at that, FXC takes it to differ
# between threads.
BARRIER_ZERO = "(params.grid_width >> 16u)"

_Float = float | np.floating
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("wgpukernels", "wgsl"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


class Kernel(NamedTuple):
    """A file in `wgsl/`, without its suffix, and the inputs that specialise it."""

    path: str
    inputs: tuple[tuple[str, Hashable], ...]
    is_trusted: bool = False
    given: Shader | None = None  # takes the place of the file

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def kernel(path: str, **inputs: Hashable) -> Kernel:
    return Kernel(path, tuple(inputs.items()))


def trusted_kernel(path: str, **inputs: Hashable) -> Kernel:
    """Name a kernel that is compiled with no bounds checks.

    Use it only if no input value can take one of the kernel's indices out of range.
    """
    return Kernel(path, tuple(inputs.items()), True)


@cache
def _params_struct(names: tuple[str, ...], types: tuple[type, ...]) -> tuple[ParamFields, struct.Struct]:
    floats = [issubclass(kind, _Float) for kind in types]
    fields = tuple((name, "f32" if is_float else "u32") for name, is_float in zip(names, floats, strict=True))
    return fields, struct.Struct("<" + "".join("f" if is_float else "I" for is_float in floats))


def encode_params(params: Params) -> tuple[ParamFields, bytes]:
    """Give the fields of the kernel's `Params` struct and its bytes. Integers wrap as u32 does."""
    values = params.values()
    fields, packer = _params_struct(tuple(params), tuple(map(type, values)))
    try:
        return fields, packer.pack(*values)
    except struct.error:  # few launches have an integer to wrap, and looking for one is slow
        wrapped = [each if isinstance(each, _Float) else int(each) & 0xFFFFFFFF for each in values]
        return fields, packer.pack(*wrapped)


def with_grid(encoded: bytes, first_group: int, grid_width: int) -> bytes:
    """Replace the parameters of `GRID_FIELDS`, which come first."""
    return struct.pack("<II", first_group, grid_width) + encoded[8:]


def render(specialised: Kernel, fields: ParamFields) -> Shader:
    source = _TEMPLATES.get_template(f"{specialised.path}.wgsl").render(dict(specialised.inputs))
    source += _TEMPLATES.get_template("lib/params.wgsl").render(fields=fields)
    code = re.sub("//.*", "", source)
    # Every kernel gets a dry run but the tick, which has one thread and no `zero` parameter.
    return assign_slots(with_dry_run(code, "params.zero") if "zero" in dict(fields) else code)


def with_dry_run(code: str, zero: str) -> str:
    """Add a dry run to a shader, which shows that the device runs it: see runtime/submit/dry_run.py.

    When the uniform `zero` is 1, `main` only clears the first word of its first writable buffer. `code` must
    have no comments, and its line numbers do not change.
    """
    main, written = MAIN.search(code), variables(code, "storage")
    if not (main and written):
        return code
    start = f" if {zero} == 1u {{ wk_dry_run(); return; }}"
    function = f"\nfn wk_dry_run() {{ {_clearing(code, written[0].name, written[0].type)} }}\n"
    return code[: main.end()] + start + code[main.end() :] + function


def _clearing(code: str, place: str, kind: str) -> str:
    """Give a statement that clears the first word of `place`, which is of this type."""
    if array := array_parts(kind := resolved(code, kind)):
        return _clearing(code.replace(kind, ""), f"{place}[0]", array[0])
    for name, member_kind, rest in members(code, kind):
        return _clearing(rest, f"{place}.{name}", member_kind)
    if kind.startswith("atomic"):
        return f"atomicStore(&{place}, 0);"
    return f"{place}{'[0]' * {'vec': 1, 'mat': 2}.get(kind[:3], 0)} = 0;"


def numbered(source: str) -> str:
    return "\n".join(f"{number:4} {line}" for number, line in enumerate(source.splitlines(), 1))
