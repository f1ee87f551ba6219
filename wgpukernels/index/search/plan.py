"""The planner: it decides how `index.search` runs, from shapes alone, and touches no device.

A search goes through four stages:

    Searcher         checks the arguments, groups the queries by their filters, and    searcher.py
                     widens the metric for queries that float32 would blur
    RefinedSearch    only with `refine`: asks the stages below for more candidates     refined_search.py
                     than k, and scores them from the finer copy. A doubtful query
                     gets wider rounds, and at last a scan of that copy. Below, k is
                     then the number of candidates.
    plan_search      lists the passes that suit the search, best first                 this file
    Runner           runs the first pass that is ready, and EXACT for any query        runner.py
                     that it leaves unproven

These are the passes, in the order in which `plan_search` considers them:

    WALK        a graph whose beam is not too wide, unless a filter leaves few rows     hnsw/walks.py
    LISTED      a shared search whose filter or removals leave very few rows            listed.py
    TREES       short rows and no filter. Ready once scans have cost as much as         trees.py
                building k-d trees would, if there is room to keep them.
    INT8_COPY   a large flat index of float32 or float64. Ready if there is room for    int8_copy.py
                the copy, and it has proven most of the recent queries.
    SCAN        a few queries: scores every eligible row                                scans.py
    EXACT       all else, in as many launches as it takes. It is what `knn` runs:       neighbors/plan.py
                k-d trees or prefilters first, and then every row.

All but WALK give the same bits, so only speed depends on the choice between them. The exception is quantized
rows, where a large batch may round its queries to rank the rows, and so choose other hits among near ties.

A search is *shared* if its queries are on the host and `can_share` holds: by default, for up to 32 queries
and a k of up to 512. It then goes to the device in one submission with those of other threads, or if it is
refined, in two for each round. EXACT is never shared. A search that gets no answer that way, such as a walk
that needs more steps, is planned again to run alone.

`progress` has no effect on a plan. `index.radius_search` needs none: it is always exact (`Runner.within`).
"""

import math
from enum import IntEnum, auto
from itertools import product
from typing import NamedTuple

from ...metrics.spec import MetricSpec
from ...neighbors.int8_prefilter import int8_prefilter
from ...neighbors.plan import ExactPass, int8_ranked, suits_trees
from ...runtime.limits import Limits
from ...runtime.submit.combining import MOST_QUERIES
from ...runtime.tuning.table import Tuning

# With its other tables, this many 8-byte entries fill WebGPU's 16 KiB of workgroup memory.
MAX_BEAM = 1024
EXACT_EF = MAX_BEAM + 1  # no walk is this wide, so the search reads every row
MOST_LISTED = 2048
_INT8_BITS = 8


class IndexShape(NamedTuple):
    metric: MetricSpec  # as kernels compute it
    rows: int  # with the removed ones
    live_rows: int
    width: int  # the values that kernels read of a row
    value_bits: int
    stride: int  # the words of a record
    is_graph: bool


class SearchShape(NamedTuple):
    queries: int
    k: int
    ef: int
    eligible_rows: int  # live, and passed by any filter
    is_filtered: bool
    is_shared: bool


class Method(IntEnum):  # which hashes faster than an Enum
    WALK = auto()
    LISTED = auto()
    TREES = auto()
    INT8_COPY = auto()
    SCAN = auto()
    EXACT = auto()


class Beam(NamedTuple):
    width: int
    enough: int  # hits; a walk that ends with fewer is unproven


class Pass(NamedTuple):
    method: Method
    beam: Beam | None = None  # of a WALK
    prefiltering: ExactPass | None = None  # of an INT8_COPY


_LISTED, _TREES, _SCAN, _EXACT = map(Pass, (Method.LISTED, Method.TREES, Method.SCAN, Method.EXACT))


def plan_search(index: IndexShape, search: SearchShape, limits: Limits, tuning: Tuning) -> list[Pass]:
    """Give the passes that suit a search, best first. The last is always EXACT."""
    queries, eligible = search.queries, search.eligible_rows
    if index.is_graph and (beam := _beam(index, search, tuning)):
        return [Pass(Method.WALK, beam), _EXACT]
    if not _fits_one_launch(index, queries, search.k, eligible, limits, tuning):
        return [_EXACT]
    if search.is_shared and eligible <= MOST_LISTED and eligible < index.rows:
        return [_LISTED, _EXACT]

    passes = []
    keeps_trees = not search.is_filtered and suits_trees(index.metric, tuning, eligible, index.width)
    if keeps_trees and queries * eligible >= tuning.kept_tree_pairs:
        passes.append(_TREES)
    # A few queries are bound by reading the rows. More are bound by arithmetic, and so need fast products.
    are_few = search.is_shared or queries < tuning.fewest_tiled(index.width)
    if (are_few or tuning.int8_prefilter) and (
        prefiltering := _int8_prefiltering(index, search, limits, tuning)
    ):
        passes.append(Pass(Method.INT8_COPY, prefiltering=prefiltering))
    if are_few:
        passes.append(_SCAN)
    return [*passes, _EXACT]


def can_share(
    index: IndexShape, queries: int, k: int, eligible_rows: int, limits: Limits, tuning: Tuning
) -> bool:
    is_small = queries <= max(tuning.few_queries, 1)
    return is_small and _fits_one_launch(index, queries, k, eligible_rows, limits, tuning)


def most_together(index: IndexShape, limits: Limits) -> int:
    """Give the queries that one launch can take. No pass needs more memory for a query than LISTED does."""
    return min(limits.staging_words // (2 * MOST_LISTED + 8 * index.width), MOST_QUERIES)


def every_pass(index: IndexShape, limits: Limits, tuning: Tuning) -> list[Pass]:
    """Give a pass of each method that some search of this index may take, at any size that it grows to."""
    found: dict[Method, Pass] = {}
    counts, beams = (1, most_together(index, limits)), (1, EXACT_EF)
    for octave, queries, ef, is_filtered in product(range(32), counts, beams, (False, True)):
        grown = index._replace(rows=1 << octave, live_rows=1 << octave)
        search = SearchShape(queries, 1, ef, 1 if is_filtered else grown.rows, is_filtered, is_shared=True)
        found |= {each.method: each for each in plan_search(grown, search, limits, tuning)}
    return list(found.values())


def _fits_one_launch(
    index: IndexShape, queries: int, k: int, eligible_rows: int, limits: Limits, tuning: Tuning
) -> bool:
    is_brief = index.rows * index.stride <= limits.block_terms  # or one query's scan must be cut up
    has_room = 0 < queries <= most_together(index, limits) and k <= tuning.recorded_k
    return is_brief and has_room and eligible_rows > 0


def _beam(index: IndexShape, search: SearchShape, tuning: Tuning) -> Beam | None:
    """Give the beam for a walk, or None if it would be too wide, or slower than a scan of a filter's rows.

    Nodes that are not eligible still take places in the beam, so it must widen. With one node in `dilution`
    eligible, the square root of that is enough to keep the recall, since a wider beam also explores more.
    But the beam must still expect to hold twice `k` eligible nodes.
    """
    k, eligible, ef = search.k, search.eligible_rows, max(search.ef, search.k)
    dilution = index.rows / eligible if eligible else math.inf
    scan_is_faster = eligible < index.live_rows and eligible <= tuning.scanned_rows_per_place * ef * dilution
    if scan_is_faster or ef > MAX_BEAM or ef * dilution > 2 * MAX_BEAM:
        return None
    width = min(math.ceil(max(ef * math.sqrt(dilution), min(ef, 2 * k) * dilution)), MAX_BEAM)
    return Beam(width, min(max(k, int(width / dilution) // 2), eligible))


def _int8_prefiltering(
    index: IndexShape, search: SearchShape, limits: Limits, tuning: Tuning
) -> ExactPass | None:
    """Give the prefilter over an int8 copy, if reading all of that is faster than a scan of eligible rows."""
    is_large = index.rows * index.width >= tuning.int8_copy_values and index.width >= tuning.int8_dim
    reads_less = index.value_bits >= 32 and index.value_bits * search.eligible_rows > _INT8_BITS * index.rows
    if index.is_graph or not (is_large and reads_less):
        return None
    prefilter = int8_prefilter(limits, tuning, index.metric, index.width)
    if not prefilter or prefilter.ranked_for(2 * search.k) > tuning.most_selected:
        return None
    return ExactPass(prefilter, int8_ranked(prefilter, search.k, index.width, tuning.most_selected))
