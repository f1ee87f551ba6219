"""Arranging columns so that one thread reduces many of them by itself: see `wgsl/distance/reducing/`.

The columns are sorted by group, and each group is cut into *cells*, of as many as a thread takes in one tile.
A *track* is a fixed number of cells in a row, which one thread takes from one tile after another. It stores a
total at the end of each *segment*, which is the part of a group that lies in one track. With two columns to a
cell, three cells to a track, and groups a, b and c:

    cell      aa aa aa   a. bb bb   b. cc ..
    track     0  0  0    1  1  1    2  2  2
    segment   0  0  0    1  2  2    3  4

So a segment's number is its track's plus its group's. A *slot* is a place for a column in a tile.
"""

from typing import NamedTuple

import numpy as np

from ...inputs.chunk import Chunk
from ...runtime.limits import ceil_div, power_of_two
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.memory.transfer import upload_numbers
from ...runtime.shaders.templates import Params, kernel
from ...runtime.submit.launcher import VALUE_TERMS, Batch
from ...tiles.grouping import Grouping
from .groups import Runs
from .table import Reduction

# A thread adds a track's cells one after another, so this sets the error bound of a sum.
MOST_TRACK_CELLS = 64
_FOLD_THREADS = 128
_SEGMENTS_PER_LANE = 64


class Totals(NamedTuple):
    """The running totals of some rows on the device, one group after another."""

    buffer: Buffer
    reduction: Reduction
    rows: int


class Tracks:
    """A chunk's columns on the device, in tracks of up to `most_cells`."""

    def __init__(
        self, batch: Batch, runs: Runs, grouping: Grouping, most_cells: int, values: Chunk | None
    ) -> None:
        self._batch, self._runs = batch, len(runs.labels)
        run_cells = (np.diff(runs.starts) + (grouping.size - 1)) // grouping.size
        entries = np.zeros((self._runs + 1, 3), np.uint32)
        entries[:, 0], entries[1:, 1], entries[:-1, 2] = runs.starts, run_cells.cumsum(), runs.labels
        tiles = ceil_div(int(entries[-1, 1]), grouping.per_tile)
        self.sweeps = ceil_div(tiles, most_cells)  # the workgroups that share a row
        self.cells = ceil_div(tiles, self.sweeps)  # in each track
        self.count = self.sweeps * grouping.per_tile
        self.slots = self.count * self.cells * grouping.size
        self.segments = self.count + self._runs
        most_segments = ceil_div(int(run_cells.max()), self.cells)
        self._lanes = min(power_of_two(ceil_div(most_segments, _SEGMENTS_PER_LANE)), _FOLD_THREADS)

        cells_offset, threads = self.slots * (1 + bool(values)), batch.tuning.elementwise_threads
        self.params: Params = {"track_cells": self.cells, "slots": self.slots, "cells_offset": cells_offset}
        self.table = batch.scratch(cells_offset + 2 * self.count * self.cells).buffer
        self._entries = upload_numbers(batch, entries.reshape(-1))
        optional = {
            "order": None if runs.order is None else upload_numbers(batch, runs.order),
            "values": values and values.buffer,
        }
        inputs = {"is_permuted": runs.order is not None, "has_values": bool(values), "threads": threads}
        batch.launch(
            kernel("distance/reducing/arrange", grouping=grouping, **inputs),
            {"runs": self._entries, "table": self.table, **{name: it for name, it in optional.items() if it}},
            groups=ceil_div(self.count * self.cells, threads),
            group_terms=threads * (grouping.size + self._runs.bit_length()) * VALUE_TERMS,
            params={**self.params, "runs": self._runs, "values_offset": values.offset if values else 0},
        )

    def in_slots(self, columns: Chunk) -> Chunk:
        """Give the chunk's rows in the order of the slots."""
        return columns._replace(rows=self.slots, picks=Span(self.table, 0, self.slots))

    def fold(self, partials: Buffer, totals: Totals, rows: range) -> None:
        """Add each segment's total in `partials` to its group's. `rows` says which rows they are for."""
        self._batch.launch(
            kernel("distance/reducing/fold", reduction=totals.reduction, threads=_FOLD_THREADS),
            {"runs": self._entries, "partials": partials, "totals": totals.buffer},
            groups=ceil_div(self._runs * len(rows) * self._lanes, _FOLD_THREADS),
            group_terms=_FOLD_THREADS * (self.segments // (self._runs * self._lanes) + 1) * VALUE_TERMS,
            params={
                "track_cells": self.cells,
                "runs": self._runs,
                "lanes": self._lanes,
                "end_row": len(rows),
                "first_row": rows.start,
                "total_rows": totals.rows,
            },
        )
