"""Exact search of short rows by k-d trees: the host side of `wgsl/neighbors/tree/walk.wgsl`."""

import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import RowSource
from ..metrics.formula import relative_error
from ..metrics.spec import MetricSpec
from ..runtime.buffers import Span
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.keeping import keepable_words
from ..runtime.launcher import VALUE_TERMS, Batch, Buffers
from ..runtime.limits import ceil_div
from ..runtime.shaders import Params, kernel
from ..runtime.storage import upload_table
from ..runtime.transfer import download
from ..selection.keys import NONE, key_of
from ..selection.lists import Lists, Wanted, select_entries
from .kd_tree import KDTree, PointLayout, TreeShape, build_tree
from .plan import MOST_TREE_HITS, Job, most_tree_steps

GIVEN_UP = NONE  # in place of a count

_SORT_STEPS = 16  # for each hit, roughly


class Goal(NamedTuple):
    """What a walk looks for, and about how many steps a query takes."""

    k: int = 0
    radius: float = math.inf
    steps: int = 0


class Forest:
    """A tree for each part of some rows. They are built by the first walk, and kept as far as there is room.

    Any number of searches may share it, from any thread.
    """

    def __init__(self, device: Device, metric: MetricSpec, rows: RowSource) -> None:
        self.job = job = Job(metric, rows.partition(device.limits), device.limits, device.tuning)
        self.queries = 0  # that the rows have been searched for, with or without the trees
        self._rows, self._layout = rows, PointLayout.of(metric.search_formula, job.rows.dim)
        self._trees: dict[range, KDTree] = {}
        self._room: int | None = None
        self._lock = threading.Lock()

    def _parts(self) -> list[range]:
        return self.job.rows.parts(self._layout.most_rows(self.job.limits))

    def _words(self, part: range) -> int:
        return TreeShape.of(len(part), self.job.tuning.tree_leaf_rows).records * (self._layout.words + 1)

    def _each_tree(self, device: Device) -> Iterator[tuple[range, KDTree]]:
        for part in self._parts():
            with self._lock:
                if self._room is None:
                    self._room = keepable_words(device, sum(map(self._words, self._parts())))
                if not (tree := self._trees.get(part)):
                    batch = Batch(device, self.job.tuning)  # it is submitted before another thread has it
                    tree = build_tree(batch, self._rows.stage(batch, part), self._layout)
                    if self._words(part) <= self._room:
                        self._trees[part], self._room = tree, self._room - self._words(part)
            yield part, tree

    def tried(self, batch: Batch, queries: Chunk, goal: Goal) -> Goal | None:
        """Walk for a sample of queries. Gives the goal with their steps, unless too many were given up."""
        tallies = _cleared_tallies(batch, queries.rows)
        found = {"entries": Lists.empty(batch, queries.rows, goal.k).buffer} if goal.k else {}
        worst = goal._replace(steps=most_tree_steps(self.job))
        self._walk(batch, "nearest" if goal.k else "count", queries, worst, tallies, found)
        counts, steps = download(batch, tallies).reshape(-1, 2).T
        if np.mean(counts > MOST_TREE_HITS) > self.job.tuning.trial_unproven_share:
            return None
        return goal._replace(steps=int(steps.mean()))

    def nearest(self, batch: Batch, queries: Chunk, goal: Goal) -> Lists:
        """The list of a query that was given up has an entry whose index is LEFT_OUT."""
        lists, tallies = Lists.empty(batch, queries.rows, goal.k), _cleared_tallies(batch, queries.rows)
        self._walk(batch, "nearest", queries, goal, tallies, {"entries": lists.buffer})
        _sort_hits(batch, {"entries": lists.buffer}, queries.rows, goal.k)
        return lists

    def count(self, batch: Batch, queries: Chunk, goal: Goal) -> Array:
        """Give each query's number of hits, or GIVEN_UP."""
        tallies = _cleared_tallies(batch, queries.rows)
        self._walk(batch, "count", queries, goal, tallies, {})
        counts = download(batch, tallies)[::2]
        return np.where(counts > MOST_TREE_HITS, GIVEN_UP, counts)

    def within(self, batch: Batch, queries: Chunk, goal: Goal, counts: Array) -> Lists:
        """Give as one list the hits of each query in turn. Its entry in `counts` is their number, or 0."""
        starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32)
        table = np.zeros((queries.rows, 2), np.uint32)
        table[:, 0] = np.where(counts, starts[:-1], GIVEN_UP)
        hits, tallies = Lists.empty(batch, 1, int(starts[-1])), upload_table(batch.device, table)
        self._walk(batch, "list", queries, goal, Span(tallies, 0, table.size), {"entries": hits.buffer})
        buffers = {"entries": hits.buffer, "starts": upload_table(batch.device, starts)}
        _sort_hits(batch, buffers, queries.rows, int(counts.max()))
        return hits

    def _walk(
        self, batch: Batch, name: str, queries: Chunk, goal: Goal, tallies: Span, found: Buffers
    ) -> None:
        metric, threads, layout = self.job.metric, batch.tuning.tree_threads, self._layout
        prepared, order = self.job.stream().prepare_queries(batch, queries), None
        assert prepared.stats
        buffers = {"queries": prepared.buffer, "query_stats": prepared.stats, "tallies": tallies.buffer}
        buffers |= {**found, **({"weights": prepared.weights} if prepared.weights else {})}
        # A box's bound and a row's distance can each be off by the error bound.
        slack = 2 * relative_error(queries.dim) * metric.error_scale
        params: Params = {
            **metric.params,
            "queries": queries.rows,
            "k": goal.k,
            "radius_key": key_of(goal.radius),
            "most_steps": most_tree_steps(self.job),
            "slack_ulps": min(math.ceil(slack * 2**24), NONE),
        }
        inputs = {"formula": metric.search_formula, "box_bound": metric.box_bound, "layout": layout}
        for part, tree in self._each_tree(batch.device):
            if not order and queries.rows >= batch.tuning.tree_ordered_queries:
                order = self._ordered(batch, prepared, tree).buffer
            batch.launch(
                kernel("neighbors/tree/walk", **inputs, goal=name, threads=threads),
                {**buffers, **tree.buffers, "order": order or prepared.stats},
                groups=ceil_div(queries.rows, threads),
                group_terms=threads * goal.steps * layout.words * VALUE_TERMS // 4,
                params={
                    **params,
                    **tree.shape.params,
                    "first_index": part.start,
                    "ordered": int(bool(order)),
                },
            )
            batch.submit()

    def _ordered(self, batch: Batch, prepared: Chunk, tree: KDTree) -> Lists:
        order, threads = Lists.empty(batch, 1, prepared.rows), batch.tuning.tree_threads
        batch.launch(
            kernel("neighbors/tree/locate", layout=self._layout, threads=threads),
            {"queries": prepared.buffer, "order": order.buffer, **tree.buffers},
            groups=ceil_div(prepared.rows, threads),
            group_terms=threads * tree.shape.leaves.bit_length() * self._layout.words * VALUE_TERMS,
            params={**tree.shape.params, "queries": prepared.rows},
        )
        return select_entries(batch, order, Wanted(prepared.rows))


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
