"""Where the pair (i, j) lives in a dense or a condensed matrix. Python integers keep this exact."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..runtime.shaders.templates import Params


class Block(NamedTuple):
    rows: range
    columns: range


@dataclass(frozen=True)
class Dense:
    """Every pair, row after row."""

    rows: int
    columns: int
    condensed = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, self.columns

    def place(self, i: int, j: int) -> int:
        return i * self.columns + j

    def row_start(self, i: int) -> int:
        return i * self.columns

    def row_at(self, place: int) -> int:
        return place // self.columns


@dataclass(frozen=True)
class Condensed:
    """The pairs i < j of `points` points, row after row."""

    points: int
    condensed = True

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.points * (self.points - 1) // 2,)

    def place(self, i: int, j: int) -> int:
        return self.row_start(i) + j - i - 1

    def row_start(self, i: int) -> int:
        return i * self.points - i * (i + 1) // 2

    def row_at(self, place: int) -> int:
        pairs_after = self.shape[0] - 1 - place
        return self.points - 2 - (math.isqrt(8 * pairs_after + 1) - 1) // 2


Layout = Dense | Condensed


def extent(layout: Layout, block: Block) -> range:
    """Give the places from a block's first stored pair to its last."""
    rows, columns = block
    if layout.condensed:
        last_row = min(rows[-1], columns[-1] - 1)
        first = layout.place(rows[0], max(columns[0], rows[0] + 1))
        return range(first, layout.place(last_row, columns[-1]) + 1)
    return range(layout.place(rows[0], columns[0]), layout.place(rows[-1], columns[-1]) + 1)


def stored_rows(layout: Layout, rows: range, columns: range) -> list[range]:
    """Give the rows with a stored pair among these columns, in runs that can be cut into blocks.

    A condensed block lies wholly above its columns' stretch of the diagonal, or starts on it.
    """
    if not layout.condensed:
        return [rows]
    above = range(rows.start, min(rows.stop, columns.start))
    return [run for run in (above, range(max(rows.start, columns.start), min(rows.stop, columns[-1]))) if run]


def stored_pairs(layout: Layout, block: Block) -> int:
    rows, columns = block
    if layout.condensed and rows.start >= columns.start:
        return len(rows) * (2 * columns.stop - rows.start - rows.stop - 1) // 2
    return len(rows) * len(columns)


class Placement(NamedTuple):
    """The part of a block that falls in one window of places: the inputs of `wgsl/lib/placement.wgsl`."""

    origin: int  # of the block's corner, from the window's start
    stride: int  # from the block's first row to its second; each later one is `condensed` shorter
    condensed: int
    diagonal: int  # the first stored column of the block's first row, when condensed
    first_row: int
    end_row: int
    columns: int
    length: int
    offset: int  # of the window in its buffer, in words

    @classmethod
    def of(cls, layout: Layout, block: Block, window: range, offset: int) -> "Placement":
        top, left = block.rows.start, block.columns.start
        return cls(
            origin=layout.place(top, left) - window.start,
            stride=layout.place(top + 1, left) - layout.place(top, left),
            condensed=int(layout.condensed),
            diagonal=top + 1 - left,
            first_row=layout.row_at(window[0]) - top,
            end_row=layout.row_at(window[-1]) + 1 - top,
            columns=len(block.columns),
            length=len(window),
            offset=offset,
        )

    @classmethod
    def whole(cls, rows: int, columns: int) -> "Placement":
        """For a dense block at the start of a buffer of its own."""
        return cls.of(Dense(rows, columns), Block(range(rows), range(columns)), range(rows * columns), 0)

    @property
    def params(self) -> Params:
        return self._asdict()


# Keeps `row * (row - 1)` within 32 bits in the kernels.
MAX_CONDENSED_BLOCK_ROWS = 32_768
