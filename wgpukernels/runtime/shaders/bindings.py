"""Working out a kernel's bindings from the declarations in its WGSL.

A kernel declares its buffers with no `@group` or `@binding`. The slots, the `LayoutKey` and the names that a
launch must give all come from those lines.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

_DECLARATION = re.compile(r"^ *var<(storage, read|storage, read_write|uniform)> (\w+):", re.MULTILINE)

_Page = TypeVar("_Page")


@dataclass(frozen=True)
class LayoutKey:
    """The numbers of a kernel's buffers of each kind, which identify its bind group layout.

    Kernels with equal keys share a layout. Its slots hold the read-only storage buffers first, then the
    writable ones, and then the uniforms.

    Parameters
    ----------
    num_storage_buffers : int
        Both read-only and writable.
    num_uniform_buffers : int
    num_readonly_storage : int
        How many of the storage buffers are read-only.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.LayoutKey(3, 1, 2)
    LayoutKey(num_storage_buffers=3, num_uniform_buffers=1, num_readonly_storage=2)
    """

    num_storage_buffers: int
    num_uniform_buffers: int
    num_readonly_storage: int

    def __post_init__(self) -> None:
        if self.num_uniform_buffers < 0 or not 0 <= self.num_readonly_storage <= self.num_storage_buffers:
            raise ValueError(
                f"{self} is no layout: counts cannot be negative, "
                "and num_readonly_storage is a part of num_storage_buffers"
            )


class Shader(NamedTuple):
    source: str
    layout: LayoutKey
    buffers: tuple[str, ...]  # the storage buffers' names, in the order of their slots


def assign_slots(source: str) -> Shader:
    declared = _DECLARATION.findall(source)
    read, written, uniforms = (
        [name for space, name in declared if space == wanted]
        for wanted in ("storage, read", "storage, read_write", "uniform")
    )
    slots = [*read, *written, *uniforms]
    bound = _DECLARATION.sub(lambda line: f"@group(0) @binding({slots.index(line[2])}) {line[0]}", source)
    return Shader(bound, LayoutKey(len(read) + len(written), len(uniforms), len(read)), (*read, *written))


def named_pages(name: str, pages: Sequence[_Page]) -> dict[str, _Page]:
    """Name the buffers of a table that takes several bindings: name0, name1 and so on."""
    return {f"{name}{number}": page for number, page in enumerate(pages)}
