"""WGSL templates and their uniform parameters."""

import struct
from collections.abc import Hashable, Mapping
from functools import cache
from typing import NamedTuple

import jinja2

Params = Mapping[str, int | float]
ParamFields = tuple[tuple[str, str], ...]

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("wgpukernels", "wgsl"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


class Kernel(NamedTuple):
    """A file in `wgsl/` and the inputs that specialise it."""

    name: str
    inputs: tuple[tuple[str, Hashable], ...]


def kernel(name: str, **inputs: Hashable) -> Kernel:
    return Kernel(name, tuple(inputs.items()))


@cache
def _params_struct(names: tuple[str, ...], types: tuple[type, ...]) -> tuple[ParamFields, struct.Struct]:
    fields = tuple((name, "f32" if kind is float else "u32") for name, kind in zip(names, types, strict=True))
    return fields, struct.Struct("<" + "".join("f" if kind is float else "I" for kind in types))


def encode_params(params: Params) -> tuple[ParamFields, bytes]:
    """Give the fields of the kernel's `Params` struct and its bytes. Integers wrap as u32 does."""
    values = params.values()
    fields, packer = _params_struct(tuple(params), tuple(map(type, values)))
    return fields, packer.pack(*[each if isinstance(each, float) else each & 0xFFFFFFFF for each in values])


def render(specialised: Kernel, fields: ParamFields) -> str:
    template = _TEMPLATES.get_template(f"{specialised.name}.wgsl")
    return template.render(dict(specialised.inputs), param_fields=fields)


def numbered(source: str) -> str:
    return "\n".join(f"{number:4} {line}" for number, line in enumerate(source.splitlines(), 1))
