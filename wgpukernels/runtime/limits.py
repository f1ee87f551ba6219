"""How much one buffer, one transfer and one launch may take on a device, and all its buffers together."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .backend.matrices import MatrixShape

MIB = 1 << 20
WORD = 4

# Mesa 22's lavapipe silently ends every loop once an invocation has run 65,535 iterations in all.
LOOP_BUDGET = 60_000
# On lavapipe this many threads run together, and share that budget.
_CPU_LANES = 8
# The most values in a row. At this length, two sweeps of the tile loop still fit `LOOP_BUDGET`.
MAX_DIM = 131_072

_MEMORY_VARIABLE = "WGPUKERNELS_MEMORY"
# The default budget where the GPU shares the host's memory, as a share of that memory. Allocations there
# succeed even when it is full, and the machine swaps. Metal recommends keeping about this much at most.
_MEMORY_SHARE = 2 / 3
# One working copy may take the budget divided by this. A streaming call holds several at once: raw and packed
# operands, scores and results.
_CHUNKS_IN_MEMORY = 16
_LEAST_CHUNK_BYTES = 64 << 10


class _Scale(NamedTuple):
    block_terms: int
    first_terms: int
    least_groups: int
    divergent_turns: int = LOOP_BUDGET


# How much work to give each kind of adapter at a time: see `Limits` for the fields. A kernel's first
# submission is sized for the weakest adapter of the kind. Larger blocks would gain 2% on an H100.
_SCALES = {
    "DiscreteGPU": _Scale(1 << 37, 1 << 31, 256),
    "IntegratedGPU": _Scale(1 << 34, 1 << 29, 32),
    "CPU": _Scale(1 << 30, 1 << 24, os.cpu_count() or 1, LOOP_BUDGET // _CPU_LANES),
}


def host_memory() -> int | None:
    """Give the bytes of physical memory, for refusing allocations that would not fit.

    On Windows give None: it does not overcommit, so it refuses them itself.
    """
    if sys.platform == "win32":
        return None
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _memory_budget(*, shared: bool) -> int | None:
    if text := os.environ.get(_MEMORY_VARIABLE, "").strip():
        if not text.isdecimal() or not int(text):
            raise ValueError(f"{_MEMORY_VARIABLE} must be a positive whole number of bytes, got {text!r}")
        return int(text)
    return int(physical * _MEMORY_SHARE) if shared and (physical := host_memory()) else None


def _within(budget: int | None, parts: int, size: int) -> int:
    """Cap `size` at one of `parts` equal shares of the budget, rounded down to a power of two."""
    return min(size, 1 << max(budget // parts, _LEAST_CHUNK_BYTES).bit_length() - 1) if budget else size


@dataclass(frozen=True)
class Limits:
    """The sizes that work and memory must stay within on one device.

    A word is four bytes, and a term is one feature of one pair. No limit depends on timing, so a plan may
    depend on them and still give the same bits on every run.
    """

    page_words: int
    storage_bindings: int
    workgroup_bytes: int
    matrix_shapes: tuple[MatrixShape, ...]  # of the matrix units that kernels can use
    block_terms: int  # the most terms in one block of a plan
    first_terms: int  # the most terms in a submission of a kernel that has not been timed yet
    least_groups: int  # the workgroups that a submission needs to keep the cores busy
    # The most loop iterations for a thread whose neighbours may each take a different path.
    divergent_turns: int
    shares_host_memory: bool
    memory_bytes: int | None  # the budget for all buffers; with None, the driver refuses what does not fit
    idle_bytes: int  # the most freed memory that is kept for reuse

    @classmethod
    def of(
        cls, granted: Mapping[str, int], adapter_type: str, matrix_shapes: tuple[MatrixShape, ...] = ()
    ) -> "Limits":
        """Derive the budgets from the limits that WebGPU granted."""
        binding = min(granted["max-storage-buffer-binding-size"], granted["max-buffer-size"], 2048 * MIB)
        shared = adapter_type != "DiscreteGPU"
        budget = _memory_budget(shared=shared)
        return cls(
            page_words=binding // 256 * 256 // WORD,
            # Of Metal's 31 buffer slots, the parameters take one and wgpu keeps one for array lengths.
            storage_bindings=min(granted["max-storage-buffers-per-shader-stage"], 29),
            workgroup_bytes=granted["max-compute-workgroup-storage-size"],
            matrix_shapes=matrix_shapes,
            **_SCALES.get(adapter_type, _SCALES["IntegratedGPU"])._asdict(),
            shares_host_memory=shared,
            memory_bytes=budget,
            idle_bytes=_within(budget, 4, 512 * MIB if shared else 2048 * MIB),
        )

    @cached_property
    def chunk_words(self) -> int:
        """The most that one working copy of an input may hold."""
        return min(self.page_words, _within(self.memory_bytes, _CHUNKS_IN_MEMORY, 256 * MIB) // WORD)

    @cached_property
    def growing_page_words(self) -> int:
        """The most that one page of a growing index may hold.

        An index grows by copying its last page, so the budget must have room for two.
        """
        return min(self.page_words, _within(self.memory_bytes, 4, 2048 * MIB) // WORD)

    @cached_property
    def panel_words(self) -> int:
        """The most that one panel of the tile loop may hold. A call has up to six."""
        return min(self.page_words, _within(self.memory_bytes, 8, 2048 * MIB) // WORD)

    @cached_property
    def staging_words(self) -> int:
        """The most that is uploaded or downloaded in one piece."""
        return min(self.chunk_words, 32 * MIB // WORD)


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def round_up(amount: int, unit: int) -> int:
    return ceil_div(amount, unit) * unit


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def split(whole: range, most: int, unit: int = 1) -> list[range]:
    """Cut `whole` into pieces of about equal length, each at most `most` long.

    Every piece but the last is a multiple of `unit`. If `most` is less than a unit, a piece is one unit.
    """
    if len(whole) <= max(most - most % unit, unit):
        return [whole] if whole else []
    count = ceil_div(len(whole), max(most // unit, 1) * unit)
    step = round_up(ceil_div(len(whole), count), unit)
    return [whole[start : start + step] for start in range(0, len(whole), step)]


def runs_within(offsets: NDArray[Any], whole: range, most_items: int, most_rows: int) -> list[range]:
    """Cut rows of varying length into runs of at most `most_items` items and `most_rows` rows.

    Row i has the items from `offsets[i]` up to `offsets[i + 1]`. A row with too many is a run of its own.
    """
    runs, start = [], whole.start
    while start < whole.stop:
        reach = min(int(offsets[start]) + most_items, int(offsets[-1]))
        stop = min(
            int(offsets.searchsorted(offsets.dtype.type(reach), side="right")) - 1,
            start + most_rows,
            whole.stop,
        )
        runs.append(range(start, start := max(stop, start + 1)))
    return runs


def describe_budget(budget: int) -> str:
    return f"and the budget is {format_bytes(budget)} ({_MEMORY_VARIABLE} sets it, in bytes)"


def format_bytes(size: int) -> str:
    if size >= 1 << 64:  # it may be too large for a float
        return f"about 2**{size.bit_length() - 1} bytes"
    return f"{size / (1 << 30):,.1f} GiB" if size >= 1 << 30 else f"{size / MIB:,.1f} MiB"
