"""Exact search of short rows by k-d trees: the host side of `wgsl/neighbors/tree/walk.wgsl`."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import RowSource
from ..metrics.formula import relative_error
from ..metrics.spec import MetricSpec
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Buffer, Span
from ..runtime.memory.keeping import keepable_words
from ..runtime.memory.storage import upload_table
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch, Buffers
from ..runtime.tuning.table import Tuning
from ..selection.keys import NONE, key_of
from ..selection.lists import Lists
from .across import Across
from .kd_tree import KDTree, PointLayout, TreeShape, build_tree
from .plan import MOST_TREE_HITS, Job, most_tree_steps, prunes, unproven_share

GIVEN_UP = NONE  # in place of a count

_SORT_STEPS = 16  # for each hit, roughly


class Goal(NamedTuple):
    """A walk looks for the `k` nearest rows within `radius`, or with no `k` for all of those."""

    most_steps: int
    usual_steps: int
    k: int = 0
    radius: float = math.inf
    edge: float = math.inf  # with no `k`, a hit that is further is reported at this distance
    across: Across | None = None

    @property
    def name(self) -> str:
        """Its name in the kernel."""
        return "across" if self.across else "nearest" if self.k else "within"


class Forest:
    """A tree for each part of some rows. They are built by the first walk, and kept as far as there is room.

    Any number of searches may share it, from any thread.
    """

    def __init__(self, device: Device, tuning: Tuning, metric: MetricSpec, rows: RowSource) -> None:
        self.job = job = Job(metric, rows.partition(device.limits), device.limits, tuning)
        # The queries that trees could have served. They are built once scans have cost as much.
        self.demand = 0
        self._device, self._rows = device, rows
        self._layout = PointLayout.of(metric.search_formula, job.rows.dim)
        self._trees: dict[range, KDTree] = {}
        self._kept: list[range] | None = None
        self._given_up_share = 0.0
        self._lock = threading.Lock()

    @cached_property
    def _parts(self) -> list[range]:
        return self.job.rows.parts(self._layout.most_rows(self.job.limits))

    def _kept_parts(self) -> list[range]:
        if (kept := self._kept) is None:
            shapes = [TreeShape.of(len(part), self.job.tuning.tree_leaf_rows) for part in self._parts]
            ends = np.cumsum([shape.records * (self._layout.words + 1) for shape in shapes])
            kept = self._kept = self._parts[
                : np.count_nonzero(ends <= keepable_words(self._device, int(ends[-1])))
            ]
        return kept

    def keeps_all(self) -> bool:
        return self._kept_parts() == self._parts

    def _each_tree(self) -> Iterator[tuple[range, KDTree]]:
        kept = self._kept_parts()
        for part in self._parts:
            with self._lock:
                if not (tree := self._trees.get(part)):
                    # A batch of its own is submitted before another thread has the tree.
                    batch = Batch(self._device, self.job.tuning)
                    tree = build_tree(batch, self._rows.stage(batch, part), self._layout)
                    if part in kept:
                        self._trees[part] = tree
            yield part, tree

    def note(self, queries: int, given_up: int) -> None:
        """Trees that fail too many queries are dropped, until there is demand for another try."""
        self._given_up_share = unproven_share(self._given_up_share, queries, given_up)
        if self._given_up_share > self.job.tuning.trial_unproven_share:
            self.demand, self._trees, self._kept, self._given_up_share = 0, {}, None, 0.0

    def untried(self, queries: int, k: int = 0, radius: float = math.inf) -> Goal:
        """Give the goal for walks of this many queries at a time."""
        steps = most_tree_steps(self.job, queries)
        return Goal(steps, steps, k, radius)

    def tried(
        self,
        batch: Batch,
        sample: Chunk,
        queries: int,
        k: int = 0,
        radius: float = math.inf,
        across: Across | None = None,
    ) -> Goal | None:
        """The same, with the steps that a sample of the queries took. Gives None if trees would not pay."""
        if not self._repays_building(queries, k):
            return None
        goal = self.untried(queries, k, radius)._replace(across=across)
        tallies = _cleared_tallies(batch, sample.rows)
        self._walk(batch, sample, goal, tallies, Lists.empty(batch, sample.rows, k) if k else None)
        counts, steps = download(batch, tallies).reshape(-1, 2).T
        self.note(sample.rows, given_up := int(np.count_nonzero(counts > MOST_TREE_HITS)))
        if given_up > self.job.tuning.trial_unproven_share * sample.rows:
            return None
        # The hits of one walk must fit a download.
        walked = self.job.limits.staging_words // (3 * int(np.minimum(counts, MOST_TREE_HITS).mean()) + 1)
        if not self._repays_building(min(queries, walked), k):
            return None
        return goal._replace(usual_steps=int(steps.mean()))

    def _repays_building(self, queries: int, k: int) -> bool:
        """Trees that are not kept are built again for each walk, of this many queries."""
        return self.keeps_all() or prunes(self.job, queries, queries, k)

    def nearest(self, batch: Batch, queries: Chunk, goal: Goal) -> Lists:
        """The list of a query that was given up has an entry whose index is LEFT_OUT."""
        lists, tallies = Lists.empty(batch, queries.rows, goal.k), _cleared_tallies(batch, queries.rows)
        self._walk(batch, queries, goal, tallies, lists)
        _sort_hits(batch, {"entries": lists.buffer}, queries.rows, goal.k)
        return lists

    def count(self, batch: Batch, queries: Chunk, goal: Goal) -> Array:
        """Give each query's number of hits, or GIVEN_UP."""
        tallies = _cleared_tallies(batch, queries.rows)
        self._walk(batch, queries, goal, tallies, None)
        counts = download(batch, tallies)[::2]
        return np.where(counts > MOST_TREE_HITS, GIVEN_UP, counts)

    def within(self, batch: Batch, queries: Chunk, goal: Goal, counts: Array) -> Lists:
        """Give as one list the hits of each query in turn. Its entry in `counts` is their number, or 0."""
        starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32)
        table = np.zeros((queries.rows, 2), np.uint32)
        table[:, 0] = np.where(counts, starts[:-1], GIVEN_UP)
        hits, tallies = Lists.empty(batch, 1, int(starts[-1])), upload_table(batch.device, table)
        self._walk(batch, queries, goal, Span(tallies, 0, table.size), hits)
        buffers = {"entries": hits.buffer, "starts": upload_table(batch.device, starts)}
        _sort_hits(batch, buffers, queries.rows, int(counts.max()))
        return hits

    def _walk(self, batch: Batch, queries: Chunk, goal: Goal, tallies: Span, found: Lists | None) -> None:
        metric, threads, layout = self.job.metric, batch.tuning.tree_threads, self._layout
        prepared = self.job.stream().prepare_queries(batch, queries)
        optional = {
            "query_stats": prepared.stats,
            "weights": prepared.weights,
            "entries": (found or Lists.empty(batch, 1, 1)).buffer,
        }
        buffers = {name: buffer for name, buffer in optional.items() if buffer}
        # A box's bound and a row's distance can each be off by the error bound.
        slack = 2 * relative_error(queries.dim) * metric.error_scale
        inputs = {"formula": metric.search_formula, "box_bound": metric.box_bound, "layout": layout}
        for part, tree in self._each_tree():
            if goal.across:
                buffers["tags"] = _tags(batch, goal.across, tree, part, queries)
            batch.launch(
                kernel("neighbors/tree/walk", **inputs, goal=goal.name, threads=threads),
                {**buffers, **tree.buffers, "queries": prepared.buffer, "tallies": tallies.buffer},
                groups=ceil_div(queries.rows, threads),
                group_terms=threads * goal.usual_steps * layout.words * VALUE_TERMS // 4,
                params={
                    **metric.params,
                    **tree.shape.params,
                    "first_index": part.start,
                    "queries": queries.rows,
                    "k": goal.k,
                    "lists": int(bool(found)),
                    "radius_key": key_of(goal.radius),
                    "largest_key": key_of(goal.edge),
                    "most_steps": goal.most_steps,
                    "slack_ulps": min(math.ceil(slack * 2**24), NONE),
                },
            )
            if part not in self._trees:
                batch.submit()  # which frees the tree


def _tags(batch: Batch, across: Across, tree: KDTree, rows: range, queries: Chunk) -> Buffer:
    """Give the tags of a tree's slots, its nodes and the queries. A walk has only one binding for them."""
    shape, threads = tree.shape, batch.tuning.tree_threads
    tree_words = 2 * (shape.slots + 2 * shape.leaves)
    tags = batch.scratch(tree_words + 4 * queries.rows)
    batch.copy(across.row_tags(rows, tree.numbers), tags)
    batch.copy(across.query_tags(queries.picks), tags._replace(offset=tree_words))
    for nodes in reversed(shape.levels):
        batch.launch(
            kernel("neighbors/tree/node_tags", threads=threads),
            {"tags": tags.buffer},
            groups=ceil_div(nodes, threads),
            group_terms=threads * shape.leaf_rows * VALUE_TERMS,
            params={**shape.params, "nodes": nodes},
        )
    return tags.buffer


def _cleared_tallies(batch: Batch, queries: int) -> Span:
    batch.clear(tallies := batch.scratch(2 * queries))
    return tallies


def _sort_hits(batch: Batch, buffers: Buffers, lists: int, longest: int) -> None:
    threads = batch.tuning.tree_threads
    batch.launch(
        kernel("neighbors/tree/sort_hits", ragged="starts" in buffers, threads=threads),
        buffers,
        groups=ceil_div(lists, threads),
        group_terms=threads * longest * _SORT_STEPS * VALUE_TERMS,
        params={"lists": lists, "k": longest},
    )
