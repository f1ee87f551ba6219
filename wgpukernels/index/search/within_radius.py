"""`index.radius_search`."""

import numpy as np
from numpy.typing import ArrayLike

from ...neighbors.boundary import read_radius
from ...neighbors.radius_hits import Hits, Piece, joined
from ...runtime.progress import progress_bar
from ...runtime.submit.launcher import Batch
from ..ids.filters import Filters, QueryGroup, are_dropped
from .queries import query_rows
from .searcher import Searcher


def search_within(
    searcher: Searcher, q: ArrayLike, radius: float, allow: Filters, exclude: Filters, progress: bool | None
) -> Hits:
    given, radius = searcher.contents.checked("q", q), read_radius(radius)
    searcher, resident = searcher.suiting(given), not isinstance(given, np.ndarray)
    queries = query_rows(searcher.contents, given)
    groups, pieces = searcher.filters.groups(queries.count, allow, exclude), []

    def hits_of(group: QueryGroup, *, resident: bool, progress: bool | None) -> Hits:
        some, eligible = queries.only(group.queries), searcher.eligible(group.allow, group.exclude)
        try:
            return searcher.engine.within(some, radius, eligible, resident=resident, progress=progress)
        except ValueError:  # which would give a bad query's number within its group
            searcher.contents.rows.finest().codec.queries(queries).refuse_bad_values()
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
    return joined(Batch(searcher.device), queries.count, pieces, resident=resident)
