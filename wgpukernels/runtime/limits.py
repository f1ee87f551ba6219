"""How much one buffer, one transfer and one submission may take on a device."""

from collections.abc import Mapping
from dataclasses import dataclass

MIB = 1 << 20
WORD = 4

# Mesa 22's lavapipe silently ends every loop once an invocation has run 65,535 iterations in all.
LOOP_BUDGET = 60_000
# The longest row. It keeps two sweeps of the tile loop inside that budget.
MAX_DIM = 131_072

# Sized so that the weakest adapter of each kind stays well inside a two-second watchdog. Twice as
# much would gain 2% on an H100.
_SUBMISSION_TERMS = {"DiscreteGPU": 1 << 37, "CPU": 1 << 30}
_INTEGRATED_SUBMISSION_TERMS = 1 << 34


@dataclass(frozen=True)
class Limits:
    """A device's budgets. A word is four bytes; a term is one feature of one pair."""

    page_words: int
    storage_bindings: int
    submission_terms: int
    idle_bytes: int
    shares_host_memory: bool

    @classmethod
    def of(cls, granted: Mapping[str, int], adapter_type: str) -> "Limits":
        """Derive the budgets from the limits that WebGPU granted."""
        binding = min(granted["max-storage-buffer-binding-size"], granted["max-buffer-size"], 2048 * MIB)
        discrete = adapter_type == "DiscreteGPU"
        return cls(
            page_words=binding // 256 * 256 // WORD,
            # Of Metal's 31 buffer slots, the parameters take one and wgpu keeps one for array lengths.
            storage_bindings=min(granted["max-storage-buffers-per-shader-stage"], 29),
            submission_terms=_SUBMISSION_TERMS.get(adapter_type, _INTEGRATED_SUBMISSION_TERMS),
            idle_bytes=2048 * MIB if discrete else 512 * MIB,
            shares_host_memory=not discrete,
        )

    @property
    def chunk_words(self) -> int:
        """The most that one working copy of an input may hold."""
        return min(self.page_words, 256 * MIB // WORD)

    @property
    def staging_words(self) -> int:
        """The most that crosses the bus in one piece."""
        return min(self.page_words, 32 * MIB // WORD)


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def round_up(amount: int, unit: int) -> int:
    return ceil_div(amount, unit) * unit


def split(whole: range, most: int, unit: int = 1) -> list[range]:
    """Cut `whole` into even pieces of whole units: at most `most` long, but one unit at least."""
    if len(whole) <= max(most - most % unit, unit):
        return [whole] if whole else []
    count = ceil_div(len(whole), max(most // unit, 1) * unit)
    step = round_up(ceil_div(len(whole), count), unit)
    return [whole[start : start + step] for start in range(0, len(whole), step)]


def format_bytes(size: int) -> str:
    if size >= 1 << 64:  # it may be too large for a float
        return f"about 2**{size.bit_length() - 1} bytes"
    return f"{size / (1 << 30):,.1f} GiB" if size >= 1 << 30 else f"{size / MIB:,.1f} MiB"
