"""Fitting the tile loop to a device's matrix units: the host side of `wgsl/tiles/lib/loop/units.wgsl`."""

from typing import NamedTuple

from ..metrics import halves
from ..metrics.formulas import BYTE_PRODUCT, PRODUCT
from ..runtime.backend.matrices import MatrixShape
from ..runtime.limits import WORD, Limits
from .grouping import Grouping

# The types of values and sums that are used, with the bytes of a value.
_TYPES = {("i8", "i32"): 1, ("f16", "f32"): 2, ("f32", "f32"): 4}
# The terms that the units can compute, with the values in a word of their operands.
_PER_WORD = {BYTE_PRODUCT: 4, halves.HALF_PRODUCT: 2, PRODUCT.accumulate: 1}
# Float32 holds every whole number up to 2^24, which is this many products of 128 and 128.
_LONGEST_FLOAT_SUM = 1024
_QUAD_BYTES = 4 * WORD
_MOST_THREADS = 256


class MatrixUnits(NamedTuple):
    """How a workgroup multiplies a patch of whole tiles on the matrix units.

    A fragment is the `shape.m` x `shape.n` sums that one instruction updates. The defaults were the fastest
    on an H200. They take 22 KiB of workgroup memory there, and with 39 KiB the loop had 60% of its speed.
    """

    shape: MatrixShape
    per_word: int  # the values in a word of the operands
    subgroups: int = 2  # down a workgroup, and across it
    fragments: int = 4  # down a subgroup's part of the patch, and across it
    stage_quads: int = 4  # of each row, that one turn of the loop holds in workgroup memory

    @property
    def height(self) -> int:
        return self.subgroups * self.fragments * self.shape.m

    @property
    def width(self) -> int:
        return self.subgroups * self.fragments * self.shape.n

    @property
    def threads(self) -> int:
        return self.subgroups**2 * self.shape.subgroup_size

    @property
    def value_bytes(self) -> int:
        return _TYPES[self.shape.component, self.shape.result]

    @property
    def widens(self) -> bool:
        """Whether the operands' values must be converted to the units' type."""
        return self.per_word * self.value_bytes != WORD

    @property
    def share_words(self) -> int:
        """The words of a row that go to one quad of the stage. No instruction can start inside a quad."""
        return min(_QUAD_BYTES // self.value_bytes, self.shape.k) // self.per_word

    @property
    def fragment_quads(self) -> int:
        """The quads of a staged row that one instruction takes."""
        return self.shape.k // (self.share_words * self.per_word)

    @property
    def turn_words(self) -> int:
        """The words of a row that one turn of the loop takes."""
        return self.stage_quads * self.share_words

    @property
    def stage_pitch(self) -> int:
        """The quads from one staged row to the next. An odd number spreads rows over the memory banks."""
        return self.stage_quads + 1

    @property
    def shared_rows(self) -> int:
        """The rows of sums that pass through workgroup memory at a time: one fragment's of each subgroup."""
        return self.subgroups * self.shape.m

    @property
    def sums_pitch(self) -> int:
        """The quads from one of those rows to the next. Eight sums of four rows then lie in 32 banks."""
        return self.width // 4 + 2

    @property
    def workgroup_quads(self) -> int:
        """The workgroup memory that holds the operands, and afterwards the sums."""
        return max((self.height + self.width) * self.stage_pitch, self.shared_rows * self.sums_pitch)

    def group_threads(self, grouping: Grouping) -> int:
        """Give the threads that take each group of the patch's columns."""
        return self.threads // (self.width // grouping.size)

    def suits(self, dim: int) -> bool:
        """Tell whether they keep rows of `dim` bytes exact, or rows of floats within the error bound."""
        if self.per_word == WORD:
            return self.shape.result == "i32" or dim <= _LONGEST_FLOAT_SUM
        return not self.widens and (self.shape.component == "f32" or dim <= halves.LONGEST_ROW)

    def fits(self, room: int, tile_height: int, grouping: Grouping, stats_words: int) -> bool:
        """Tell whether they fit `room` bytes, and a patch is whole tiles that its threads share evenly."""
        memory = self.workgroup_quads * _QUAD_BYTES + self.height * stats_words * WORD
        return (
            self.threads <= _MOST_THREADS
            and memory <= room
            and self.stage_quads % self.fragment_quads == 0
            and self.height % tile_height == self.width % (grouping.size * grouping.per_tile) == 0
            and self.threads % (self.width // grouping.size) == 0
            and self.shared_rows % self.group_threads(grouping) == 0
        )


def units_for(limits: Limits, term: str, dim: int) -> list[MatrixUnits]:
    """Give the device's ways to add up a formula's `term` over rows of `dim` values, fastest first."""
    offered = (
        MatrixUnits(shape, _PER_WORD[term])
        for shape in limits.matrix_shapes
        if term in _PER_WORD and (shape.component, shape.result) in _TYPES
    )
    return sorted(
        (units for units in offered if units.suits(dim)),
        key=lambda units: (units.value_bytes, -units.height * units.width, -units.shape.k),
    )
