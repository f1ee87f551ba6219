"""Sparse rows in segments of a bounded length, so that a common word's row takes no longer than its share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inputs.sparse import SparseMatrix
from ..runtime.host import Array
from ..runtime.limits import WORD, ceil_div, runs_within
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.storage import upload_table
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import Batch, Buffers

_LONGEST = 256


class Segments(NamedTuple):
    """Segment i has the entries from `starts[i]` up to `starts[i + 1]`, of the row `owners[i]`."""

    number: int
    entries: int
    starts: Buffer
    owners: Buffer
    columns: Buffer
    values: Span

    @property
    def mean_length(self) -> int:
        return ceil_div(self.entries, self.number)

    @property
    def buffers(self) -> Buffers:
        return {"starts": self.starts, "owners": self.owners, "columns": self.columns}

    def add_up(self, batch: Batch, partials: Buffer, quads: int, output: Buffer) -> None:
        """Add the `quads` that each segment has in `partials` to its row of `output`, in a fixed order."""
        threads = batch.tuning.elementwise_threads
        batch.launch(
            kernel("sparse/segment_sums", threads=threads),
            {"owners": self.owners, "partials": partials, "output": output},
            groups=ceil_div(self.number * quads, threads),
            params={"segments": self.number, "quads": quads},
        )


def segment_counts(matrix: SparseMatrix, least: int = 0) -> Array:
    return np.asarray(np.maximum(-(-np.diff(matrix.starts) // _LONGEST), least))


def upload_segments(
    batch: Batch, matrix: SparseMatrix, most_segments: int, most_entries: int, *, least: int = 0
) -> Iterator[Segments]:
    """Give them in pieces of at most that size. Each row has `least` segments or more."""
    counts = segment_counts(matrix, least)
    owners = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    starts = np.append(matrix.starts[owners] + places * _LONGEST, len(matrix.values))
    for run in runs_within(starts, range(len(owners)), most_entries, most_segments):
        first, end = int(starts[run.start]), int(starts[run.stop])
        tables = (
            starts[run.start : run.stop + 1] - first,
            owners[run.start : run.stop],
            matrix.columns[first:end],
        )
        buffers = (upload_table(batch.device, table.astype(np.uint32)) for table in tables)
        values = matrix.values[first:end]
        span = Span(upload_table(batch.device, values), 0, values.nbytes // WORD)
        yield Segments(len(run), end - first, next(buffers), next(buffers), next(buffers), span)
