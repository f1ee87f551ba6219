"""Which rows form a group, for the prefilters that keep one value for each group of rows."""

from typing import NamedTuple

from ..runtime.limits import ceil_div


class Grouping(NamedTuple):
    """How the tile loop divides the rows of its right operand into groups.

    Neighbouring groups interleave. With a `size` of 3 and a `spacing` of 2:

        row    0 1 2 3 4 5  6 7 8 9 10 11
        group  0 1 0 1 0 1  2 3 2 3  2  3
    """

    size: int  # the rows in a group
    spacing: int  # from one row of a group to its next, which is also how many groups interleave
    per_tile: int  # the groups in a tile, a multiple of `spacing`

    @property
    def span(self) -> int:
        """The number of consecutive rows that one set of interleaved groups covers."""
        return self.size * self.spacing

    def groups_in(self, rows: int) -> int:
        """Count the groups of so many rows, with those of the padding that fills the last tile."""
        return ceil_div(rows, self.size * self.per_tile) * self.per_tile
