"""Passes over what an index keeps beside its rows, which answer a few queries sooner than a scan."""

from collections.abc import Callable
from typing import NamedTuple

from ...inputs.chunk import Chunk
from ...metrics.spec import MetricSpec
from ...neighbors.plan import prunes
from ...runtime.memory.storage import Storage
from ...runtime.submit.launcher import Batch
from ...selection.lists import Lists
from .eligible import Eligible


class Shortcut(NamedTuple):
    """A pass that may leave queries unproven."""

    name: str
    run: Callable[[Batch, Chunk], Lists]
    ids: Storage | None  # of the rows that its entries name
    scores: int  # the working words of one query
    note: Callable[[int, int], None]  # is told of the queries, and how many were unproven


def through_trees(metric: MetricSpec, queries: int, k: int, eligible: Eligible) -> Shortcut | None:
    if not (forest := eligible.forest(metric)):
        return None
    tuning = forest.job.tuning
    if queries * eligible.total < tuning.kept_tree_pairs:
        return None
    # A scan for a few queries takes about as long as one for the fewest that are tiled.
    forest.demand += tuning.fewest_tiled(forest.job.rows.dim)
    if not (prunes(forest.job, queries, forest.demand, k) and forest.keeps_all()):
        return None
    goal = forest.untried(queries, k)
    return Shortcut(
        "trees",
        lambda batch, chunk: forest.nearest(batch, chunk, goal),
        eligible.rows().ids,
        2 * k,
        forest.note,
    )
