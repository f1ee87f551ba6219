"""What a radius search returns, and joining it on the host from the hits of some queries at a time."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray
from ..runtime.array import copy_on_device
from ..runtime.host import Array, empty_on_host, in_parallel
from ..runtime.submit.launcher import Batch

SIZE_ADVICE = "use a smaller radius, or search slices of the queries"

# Offsets, distances and ids.
Hits = tuple[AnyArray, AnyArray, AnyArray]


class Piece(NamedTuple):
    """The hits of some queries, on the host and with no gaps."""

    queries: Array
    counts: Array
    distances: Array
    ids: Array

    @classmethod
    def of(cls, queries: Array, hits: Hits) -> "Piece":
        offsets, distances, ids = map(np.asarray, hits)
        return cls(queries, np.diff(offsets), distances, ids)

    def only(self, kept: Array) -> "Piece":
        """Keep the hits that a mask marks."""
        before = np.concatenate([[0], np.cumsum(kept)])[np.concatenate([[0], np.cumsum(self.counts)])]
        return Piece(self.queries, np.diff(before), self.distances[kept], self.ids[kept])


def joined(batch: Batch, queries: int, pieces: Sequence[Piece], *, resident: bool) -> Hits:
    """No query may have hits in two pieces."""
    offsets = np.zeros(queries + 1, np.int64)
    for piece in pieces:
        offsets[piece.queries + 1] += piece.counts
    np.cumsum(offsets, out=offsets)
    distances, ids = (
        empty_on_host((int(offsets[-1]),), each, SIZE_ADVICE) for each in (np.float32, np.int64)
    )
    for piece in pieces:
        _copy_runs(piece, offsets, distances, ids)
    if not resident:
        return offsets, distances, ids
    place = partial(copy_on_device, batch.device)
    return place(offsets), place(distances), place(ids)


def _copy_runs(piece: Piece, offsets: Array, distances: Array, ids: Array) -> None:
    """Hits that stay next to each other move together."""
    starts = np.cumsum(piece.counts) - piece.counts
    moves = offsets[piece.queries] - starts
    firsts = np.flatnonzero(np.diff(moves, prepend=-1))
    bounds = np.append(starts[firsts], len(piece.ids))
    runs = np.column_stack([bounds[:-1], bounds[1:], moves[firsts]])

    def copy(some: slice) -> None:
        for start, stop, move in runs[some].tolist():
            distances[start + move : stop + move] = piece.distances[start:stop]
            ids[start + move : stop + move] = piece.ids[start:stop]

    in_parallel(copy, len(runs), piece.ids.nbytes)
