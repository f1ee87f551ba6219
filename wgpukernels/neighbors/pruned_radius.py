"""Radius search by k-d trees. One walk counts each query's hits, and a second writes them with no gaps."""

from collections.abc import Callable

import numpy as np

from ..inputs.rows import Rows
from ..runtime.array import copy_on_device
from ..runtime.host import Array
from ..runtime.limits import runs_within
from ..runtime.memory.storage import Storage
from ..runtime.submit.launcher import Batch
from ..selection.results import ResultBuffer, Results
from .forest import GIVEN_UP, Forest, Goal
from .radius_hits import SIZE_ADVICE, Hits


def pruned_hits(
    batch: Batch,
    forest: Forest,
    goal: Goal,
    queries: Rows,
    parts: list[range],
    ids: Storage | None,
    advance: Callable[[int], object],
    *,
    resident: bool,
) -> tuple[Hits, Array]:
    """Also give the numbers of the queries that were given up. If there are any, the hits are on the host."""
    counts = np.empty(queries.count, np.int64)
    for part in parts:
        counts[part.start : part.stop] = forest.count(batch, queries.stage(batch, part), goal)
        advance(len(part))
    given_up = np.flatnonzero(counts == GIVEN_UP)
    counts[given_up], resident = 0, resident and not len(given_up)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    results = Results(batch, (int(offsets[-1]),), resident=resident, advice=SIZE_ADVICE)
    for part in parts:
        for band in runs_within(offsets, part, batch.device.limits.staging_words // 3, len(part)):
            if hits := int(offsets[band.stop] - offsets[band.start]):
                lists = forest.within(batch, queries.stage(batch, band), goal, counts[band.start : band.stop])
                buffer = ResultBuffer.empty(batch, hits, 1)
                buffer.fill(batch, lists, hits, ids=ids)
                results.receive(buffer, int(offsets[band.start]))
            advance(len(band))
    starts = copy_on_device(batch.device, offsets) if resident else offsets
    return (starts, results.values, results.ids), given_up
