"""`index.radius_search`."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.rows import RowSource
from ...neighbors.boundary import read_radius
from ...neighbors.exact import NotFiniteError
from ...neighbors.forest import Forest
from ...neighbors.radius import within
from ...neighbors.radius_hits import Hits, Piece, joined
from ...runtime.progress import progress_bar
from ...runtime.submit.launcher import Batch
from ..ids.filters import Filters, QueryGroup, are_dropped
from .finer_rows import DAMAGED, FinerRows
from .searcher import Searcher


def search_within(
    searcher: Searcher, q: ArrayLike, radius: float, allow: Filters, exclude: Filters, progress: bool | None
) -> Hits:
    given, radius = searcher.contents.checked("q", q), read_radius(radius)
    searcher, resident = searcher.suiting(given), not isinstance(given, np.ndarray)
    queries, metric, tuning = searcher.reader.exact(given), searcher.finder.metric, searcher.device.tuning
    if searcher.contents.rows.finer:
        metric = metric.exact
    elif metric.estimates:  # a query that was rounded to int8 could lose hits near the radius
        queries, tuning = searcher.reader.for_storage(queries), replace(tuning, int8_prefilter=False)
    batch = Batch(searcher.device, tuning)
    groups, pieces = searcher.filters.groups(queries.count, allow, exclude), []

    def hits_of(group: QueryGroup, *, resident: bool, progress: bool | None) -> Hits:
        (rows, forest), some = _rows(searcher, group), queries.only(group.queries)
        try:
            return within(
                batch, metric, some, rows, radius, resident=resident, progress=progress, forest=forest
            )
        except NotFiniteError:
            raise ValueError(DAMAGED) from None
        except ValueError:
            queries.refuse_bad_values()  # by its number among all the queries
            raise

    outer: bool | None = progress
    inner: bool | None = False
    if isinstance(groups, QueryGroup):
        if not groups.dropped.shape[1]:
            return hits_of(groups, resident=resident, progress=progress)
        groups, outer, inner = iter([groups]), False, progress
    with progress_bar(outer, "queries", queries.count, brief=False) as advance:
        for group in groups:
            piece = Piece.of(group.queries, hits_of(group, resident=False, progress=inner))
            owners = np.repeat(np.arange(len(piece.counts)) % len(group.dropped), piece.counts)
            pieces.append(piece.only(~are_dropped(piece.ids, (column[owners] for column in group.dropped.T))))
            advance(len(group.queries))
    return joined(batch, queries.count, pieces, resident=resident)


def _rows(searcher: Searcher, group: QueryGroup) -> tuple[RowSource, Forest | None]:
    """Give the rows of any finer copy, or else those on the device with their trees."""
    stored, eligible = searcher.contents.rows, searcher.eligible(group.allow, group.exclude)
    if stored.finer:
        return FinerRows(stored, *eligible.numbers_and_ids()), None
    return eligible.rows(), eligible.forest(searcher.finder.metric)
