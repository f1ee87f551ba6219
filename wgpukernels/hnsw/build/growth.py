"""Growing a graph: levels, the order of insertion, and batches."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...index.contents import Contents
from ...runtime.host import Array
from ...runtime.limits import split
from ...runtime.memory.transfer import download
from ...runtime.progress import progress_bar
from ...runtime.submit.launcher import Batch
from ...selection.lists import Lists
from ..host_links import most_changed_tasks, record_changes
from ..records import fingerprint
from ..resident import ResidentGraph, known_vectors
from .insertion import Insertion

_FIRST_BATCH = 64
# The level is capped because an edge has one byte for its layer. At M=2, one node in 2^30 reaches the cap.
_HIGHEST_LEVEL = 30


class Growth:
    """Links the rows that `new` has after those of `start`.

    A large addition works on a copy of the links, so searches and failures see nothing of it. For a small
    one that copy would be most of the cost, so it changes them in place, in one step, and the host
    copies only the lists that it touched.
    """

    def __init__(self, start: ResidentGraph, new: Contents, ef_construction: int, seed: int) -> None:
        self._start = start
        self._graph = replace(start, rows=new.rows, table=new.table, shift=new.shift)
        self._batch = Batch(start.device)
        self._insertion = Insertion(self._batch, self._graph, ef_construction)
        self._random = np.random.default_rng([seed, start.links.nodes])
        self._changed_in_place = False

    def run(self, progress: bool | None) -> ResidentGraph:
        graph, old = self._graph, self._start.links
        nodes = np.arange(old.nodes, graph.rows.count)
        if not len(nodes):  # `compact` only gives up spare room
            links = old.extended(nodes, in_place=False)
            self._batch.finish()
            return replace(graph, links=links)
        old.check_editable()

        assert graph.fingerprints
        found = fingerprint(graph.rows, graph.metric, range(old.nodes, graph.rows.count))
        fingerprints, earlier = graph.fingerprints.extended(found, nodes)
        duplicates = earlier >= 0
        levels = np.minimum(self._random.geometric(1 - 1 / old.upper_width, len(nodes)) - 1, _HIGHEST_LEVEL)
        levels[duplicates] = 0
        one_step = min(self._insertion.slice_tasks, _largest_batch(old.nodes))
        if graph.host_links:
            one_step = min(one_step, most_changed_tasks(old))
        small = bool(old.nodes and len(nodes) + levels.sum() <= one_step and levels.max() <= old.top_level)
        links = old.extended(levels, in_place=small)
        has_duplicates = graph.has_duplicates or bool(duplicates.any())
        self._graph = replace(graph, links=links, fingerprints=fingerprints, has_duplicates=has_duplicates)

        order = self._random.permutation(np.flatnonzero(~duplicates))
        edges = self._insert(nodes[order], levels[order], progress, small=small)
        self._insertion.record_duplicates(self._graph.links, earlier[duplicates], nodes[duplicates])
        if small:
            return self._submit_small(levels, edges, earlier[duplicates])
        self._batch.finish()
        return self._graph.backed_up()

    def repair(
        self,
        damaged: Array,
        nodes: Array,
        levels: Array,
        duplicates: tuple[Array, Array],
        progress: bool | None,
    ) -> ResidentGraph:
        """Refill the `damaged` lists, each a (node, layer), and link `nodes`, which have no links yet."""
        parts, tables = split(range(len(damaged)), self._insertion.slice_tasks), []
        with progress_bar(progress, "links", 2 * len(damaged), brief=False) as advance:
            for part in parts:
                tables.append(self._insertion.record_repairs(self._graph, damaged[part.start : part.stop]))
                self._batch.submit()
                advance(len(part))
            for part, table in zip(parts, tables, strict=True):
                self._insertion.return_repairs(self._graph, table)
                self._batch.submit()
                advance(len(part))
        # This copy leaves out the lists of the removed nodes.
        self._graph = replace(self._graph, links=self._graph.links.extended(nodes[:0], in_place=False))
        order = self._random.permutation(len(nodes))
        self._insert(nodes[order], levels[order], None if progress else progress, small=False)
        self._insertion.record_duplicates(self._graph.links, *duplicates)
        self._batch.finish()
        graph, layers = self._graph, self._graph.links.download()
        return replace(graph, fingerprints=known_vectors(graph.rows, graph.metric, layers)).backed_up(layers)

    def _submit_small(self, levels: Array, edges: Lists | None, originals: Array) -> ResidentGraph:
        batch, graph = self._batch, self._graph
        in_place = graph.links.base is self._start.links.base
        if not graph.host_links:
            # With no copy to go back to, nothing may touch the links after a dropped submission.
            batch.device.queue.wait(batch.epoch)
            self._changed_in_place = in_place
            batch.finish(stepwise=True)
            return graph
        changes = record_changes(batch, graph.links, levels, edges, originals)
        # Allocate the download's buffer now, so that a full device refuses before the links change.
        batch.device.queue.staging(changes.words)
        self._changed_in_place = in_place
        words = download(batch, changes)
        return replace(graph, host_links=graph.host_links.changed(batch.device.limits, levels, words))

    def abandoned(self, start: ResidentGraph) -> ResidentGraph:
        """Give the graph to keep after a failure, from the one whose links were extended."""
        rows = self._graph.rows
        if not self._changed_in_place:
            return start
        if start.host_links:
            return replace(start, links=start.links.released())
        # There is no host copy to restore, and old lists may link to the new nodes.
        # They stay, as removed rows.
        table = start.table.padded(rows.count - start.rows.count)
        return replace(start, rows=rows, table=table, links=self._graph.links)

    def _insert(self, nodes: Array, levels: Array, progress: bool | None, *, small: bool) -> Lists | None:
        """Link these nodes, a batch at a time, and give the last batch's edges."""
        linked, edges = self._start.links.nodes, None
        if not linked:
            self._enter_at(nodes[0], levels[0])
            nodes, levels = nodes[1:], levels[1:]
        with progress_bar(progress, "links", len(nodes), brief=small) as advance:
            for part in _batches(levels, linked, self._insertion.most_tasks):
                edges = self._insertion.record(self._graph, nodes[part], levels[part])
                highest = part.start + levels[part].argmax()
                if levels[highest] > self._graph.links.top_level:
                    self._enter_at(nodes[highest], levels[highest])
                if not small:
                    self._batch.submit()
                advance(part.stop - part.start)
        return edges

    def _enter_at(self, node: int, level: int) -> None:
        links = replace(self._graph.links, entry=int(node), top_level=int(level))
        self._graph = replace(self._graph, links=links)


def _largest_batch(linked: int) -> int:
    """Give the most tasks in a batch. They see each other exactly, so it can be the graph's size."""
    return max(linked, _FIRST_BATCH)


def _batches(levels: Array, linked: int, most_tasks: int) -> Iterator[slice]:
    ends, first = np.cumsum(levels + 1), 0
    while first < len(levels):
        done = ends[first] - levels[first] - 1
        tasks = min(_largest_batch(linked + first), most_tasks)
        stop = max(int(np.searchsorted(ends, done + tasks, "right")), first + 1)
        yield slice(first, stop)
        first = stop
