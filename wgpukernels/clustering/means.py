"""Moving centres to the means of their rows. Rows are sorted by label, so that sums have a fixed order."""

from typing import Any, NamedTuple

import numpy as np

from ..inputs.chunk import Chunk
from ..runtime.host import Array
from ..runtime.limits import ceil_div, power_of_two
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import Params, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..selection.lists import Lists, Wanted, select_entries
from .dataset import Assigned, Dataset

# These set the order of summing, so they are not tuned.
_RUN = 64
_THREADS = 64
_RUNS_PER_LANE = 16
# One workgroup moves a whole centre, and one of text has a value for every word.
_LONG_CENTRE, _LONG_CENTRE_THREADS = 4096, 256


class Report(NamedTuple):
    """What a pass found of each cluster. Squares are in the dataset's scale."""

    weights: Array
    squares: Array  # weighted, of its rows' distances from the centre before the move
    scored: Array  # the centres that its dense rows scored
    hashes: Array  # of its rows' numbers
    shifts: Array  # the square of its move


class Means:
    """The host side of `wgsl/clustering/run_sums.wgsl`, `cluster_sums.wgsl` and `means.wgsl`."""

    _sums_rows = True  # as well as their tallies

    def __init__(self, data: Dataset[Any], k: int) -> None:
        self._data, self._k, batch = data, k, data.batch
        self._quads = data.quads * self._sums_rows
        words, runs = 4 * (self._quads + 1), ceil_div(max(map(len, data.parts)), _RUN)
        self._totals, self._partials = batch.scratch(k * words), batch.scratch((runs + k) * words)
        self._reports = batch.scratch(k * len(Report._fields))
        self.moved = data.empty_centres(k)

    def begin(self, batch: Batch) -> None:
        batch.clear(self._totals)

    def add(self, batch: Batch, assigned: Assigned, centres: Chunk) -> None:
        data, portion, rows = self._data, assigned.portion, len(assigned.portion.rows)
        entries, runs = Lists(assigned.entries, 1, rows), ceil_div(rows, _RUN)
        entries = select_entries(batch, entries, Wanted(rows)) if self._k > 1 else entries
        shared = {"entries": entries.buffer, "partials": self._partials.buffer}
        summed = {**portion.buffers, "centres": centres.buffer} if self._sums_rows else {}
        batch.launch(
            kernel("clustering/run_sums", reading=portion.reading, run=_RUN, threads=_THREADS),
            {**summed, **shared, "tallies": assigned.tallies},
            groups=ceil_div(runs * (self._quads + 1), _THREADS),
            group_terms=_THREADS * _RUN * 4 * VALUE_TERMS,
            params={**portion.params, **data.params, "quads": self._quads},
        )
        lanes = min(power_of_two(ceil_div(runs, self._k * _RUNS_PER_LANE)), _THREADS)
        batch.launch(
            kernel("clustering/cluster_sums", run=_RUN, threads=_THREADS),
            {**shared, "totals": self._totals.buffer},
            groups=ceil_div(self._k * (self._quads + 1) * lanes, _THREADS),
            group_terms=_THREADS * (runs // (self._k * lanes) + 2 * rows.bit_length()) * VALUE_TERMS,
            params={"rows": rows, "quads": self._quads, "k": self._k, "lanes": lanes},
        )

    def finish(self, batch: Batch, centres: Chunk, *, spherical: bool) -> None:
        """Write the means to `moved`. The rows were added as differences from `centres`."""
        self._move(batch, centres, {}, {"spherical": int(spherical)})

    def _move(self, batch: Batch, centres: Chunk, buffers: Buffers, params: Params) -> None:
        data = self._data
        threads = _LONG_CENTRE_THREADS if data.dim > _LONG_CENTRE else _THREADS
        batch.launch(
            kernel(
                "clustering/means", wide=data.encoding.is_wide, sparse=not self._sums_rows, threads=threads
            ),
            {
                **buffers,
                "centres": centres.buffer,
                "totals": self._totals.buffer,
                "moved": self.moved.buffer,
                "reports": self._reports.buffer,
            },
            groups=self._k,
            group_terms=data.stride * VALUE_TERMS,
            params={**data.params, **params},
        )

    def report(self, batch: Batch) -> Report:
        words = download(batch, self._reports).reshape(self._k, -1).T
        weights, squares, scored, shifts = words[[0, 1, 2, 4]].view(np.float32).astype(np.float64)
        return Report(weights, squares, scored, words[3], shifts)
