"""Fitting the tile loop to a device's matrix units: the host side of `wgsl/tiles/lib/loop/units.wgsl`."""

from typing import NamedTuple

from ..runtime.backend.matrices import MatrixShape
from ..runtime.limits import WORD, Limits
from ..runtime.tuning.table import Tuning
from .grouping import Grouping

# The types of operands and sums in which products of bytes are exact, best first, with an operand's bytes.
_EXACT_TYPES = {("i8", "i32"): 1, ("f16", "f32"): 2, ("f32", "f32"): 4}
# Float32 holds every whole number up to 2^24, which is this many products of 128 and 128.
_LONGEST_FLOAT_SUM = 1024
_QUAD_BYTES = 4 * WORD
_MOST_THREADS = 256


class MatrixUnits(NamedTuple):
    """How a workgroup multiplies a patch of whole tiles on the matrix units.

    A fragment is the `shape.m` x `shape.n` sums that one instruction updates. Pairs are (down, across).
    """

    shape: MatrixShape
    subgroups: tuple[int, int]  # in a workgroup
    fragments: tuple[int, int]  # that one subgroup holds
    stage_quads: int  # of each row, that a turn of the loop holds in workgroup memory

    @property
    def height(self) -> int:
        return self.subgroups[0] * self.fragments[0] * self.shape.m

    @property
    def width(self) -> int:
        return self.subgroups[1] * self.fragments[1] * self.shape.n

    @property
    def threads(self) -> int:
        return self.subgroups[0] * self.subgroups[1] * self.shape.subgroup_size

    @property
    def value_bytes(self) -> int:
        return _EXACT_TYPES[self.shape.component, self.shape.result]

    @property
    def share_words(self) -> int:
        """The words of a row that go to one quad of the stage. No instruction can start inside a quad."""
        return min(_QUAD_BYTES // self.value_bytes, self.shape.k) // WORD

    @property
    def fragment_quads(self) -> int:
        """The quads of a staged row that one instruction takes."""
        return self.shape.k // (self.share_words * WORD)

    @property
    def stage_pitch(self) -> int:
        """The quads from one staged row to the next. An odd number spreads rows over the memory banks."""
        return self.stage_quads + 1

    @property
    def shared_rows(self) -> int:
        """The rows of sums that pass through workgroup memory at a time: one fragment's of each subgroup."""
        return self.subgroups[0] * self.shape.m

    @property
    def sums_pitch(self) -> int:
        """The quads from one of those rows to the next. Groups of 8 in four rows then use all 32 banks."""
        return self.width // 4 + 2

    @property
    def workgroup_quads(self) -> int:
        """The workgroup memory that holds the operands, and afterwards the sums."""
        return max((self.height + self.width) * self.stage_pitch, self.shared_rows * self.sums_pitch)

    def group_threads(self, grouping: Grouping) -> int:
        """Give the threads that take each group of the patch's columns."""
        return self.threads // (self.width // grouping.size)

    def workgroup_bytes(self, stats_words: int) -> int:
        return self.workgroup_quads * _QUAD_BYTES + self.height * stats_words * WORD

    def suits(self, tuning: Tuning, grouping: Grouping) -> bool:
        """Tell whether the patch is whole tiles, whose groups and rows the threads can share evenly."""
        groups = self.width // grouping.size
        return not (
            self.height % tuning.tile_height
            or self.width % tuning.tile_width
            or self.threads > _MOST_THREADS
            or self.threads % groups
            or self.shared_rows % (self.threads // groups)
            or self.stage_quads % self.fragment_quads
        )


def matrix_units(
    limits: Limits, tuning: Tuning, grouping: Grouping, dim: int, stats_words: int
) -> MatrixUnits | None:
    """Choose the units that multiply rows of `dim` bytes exactly, if the device has any that fit."""
    fitting = [
        units
        for shape in limits.matrix_shapes
        if (shape.component, shape.result) in _EXACT_TYPES
        and (shape.result == "i32" or dim <= _LONGEST_FLOAT_SUM)
        and (units := MatrixUnits(shape, tuning.matrix_subgroups, tuning.matrix_fragments, tuning.matrix_stage_quads))
        and units.suits(tuning, grouping)
        and units.workgroup_bytes(stats_words) <= limits.workgroup_bytes
    ]
    return min(fitting, key=lambda units: (units.value_bytes, -units.height * units.width, -units.shape.k), default=None)
