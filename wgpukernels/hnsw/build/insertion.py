"""Linking one batch of nodes into a graph. A task is one node on one of its layers."""

import numpy as np

from ...inputs.rows import Chunk
from ...metrics.table import METRICS
from ...neighbors.prefilter import screens_for
from ...runtime.buffers import Buffer
from ...runtime.host import Array
from ...runtime.launcher import Batch
from ...runtime.limits import ceil_div, split
from ...runtime.shaders import kernel
from ...runtime.transfer import upload
from ...selection.lists import Lists, Wanted, select_entries
from ..beam import MAX_BEAM, Walk, beam_kernel, beam_shape, state_words, steps_within_loop_budget
from ..links import Links
from ..resident import ResidentGraph

# Beyond this, comparing a batch's nodes with each other costs more than a larger batch saves.
_MOST_TASKS = 16_384
_MOST_SLICES = 8
_THREADS = 64
# A walk that is cut off after this many times its usual steps still has good candidates.
_PATIENCE = 2


class Insertion:
    """The sizes that suit a graph, and the steps of a batch.

    Every step depends on the graph before the batch and on the tasks' order, never on timing.
    """

    def __init__(self, batch: Batch, graph: ResidentGraph, ef_construction: int) -> None:
        self._batch = batch
        links, limits = graph.links, graph.device.limits
        self._beam = min(max(ef_construction, links.upper_width), MAX_BEAM)
        self._walk = Walk(graph, self._beam)
        self._depth = 4 * graph.records.quads
        self._screen = screens_for(METRICS[graph.metric], self._depth)[0]
        walk_shape = beam_shape(graph, self._beam)
        # Without links to read, a step can be as wide as the smallest workgroup.
        self._choice_shape = walk_shape._replace(fan=_THREADS)
        self._link_shape = beam_shape(graph, max(2 * walk_shape.fan, 128))
        # Under the dot metric every node asks the same few hosts, whose slots matter most to a search.
        self._most_pins = 2 if graph.metric == "dot" else max(links.base_width // 4, 2)

        # One list may get an edge from every task, and half of that workgroup's steps are for pruning.
        by_loops = self._link_shape.fan * steps_within_loop_budget(graph, self._link_shape) // 2
        task_words = max(state_words(self._beam), 2 * self._depth, 4 * links.base_width)
        by_memory = limits.chunk_words // task_words
        self.most_tasks = min(_MOST_TASKS, _MOST_SLICES * self._walk.most_at_once, by_loops, by_memory)
        by_minima = limits.chunk_words // self._screen.groups_in(self.most_tasks)
        self.slice_tasks = min(self._walk.most_at_once, by_minima, self.most_tasks)

    def record(self, graph: ResidentGraph, nodes: Array, levels: Array) -> Lists:
        """Give the edges. The last commands stay unsubmitted: all of them, for up to `slice_tasks` tasks."""
        batch, tasks = self._batch, _tasks(nodes, levels)
        queries, states = self._start(graph, tasks)
        edges = Lists.empty(batch, 1, len(tasks) * graph.links.base_width)
        slices = split(range(len(tasks)), self.slice_tasks)
        chunk = Chunk(queries, 0, self._depth, len(tasks), self._depth)
        packed = self._screen.pack(batch, chunk, side=1)
        for part in slices:
            steps = self._walk.steps_for(len(part))
            for _ in range(ceil_div(_PATIENCE * self._walk.usual_steps, steps + 1)):
                self._walk.launch(batch, graph, queries, states, part, steps, resume=True)
            screened = self._screen.groups_in(part.stop)
            minima = batch.scratch(len(part) * screened).buffer
            self._screen.launch(batch, 0.0, chunk.part(part), packed, part.stop, minima)
            self._offer_mates(graph, minima, screened, states, part)
            self._choose(graph, states, edges, part)
            if len(slices) > 1:
                batch.submit_paced()
        self._link(graph, states, edges, len(tasks), len(slices))
        return edges

    def _start(self, graph: ResidentGraph, tasks: Array) -> tuple[Buffer, Buffer]:
        batch, count = self._batch, len(tasks)
        table = batch.scratch(tasks.size)
        upload(batch, tasks.__getitem__, range(count), tasks.shape[1], table)
        queries, states = (
            batch.scratch(count * words).buffer for words in (self._depth, state_words(self._beam))
        )
        batch.launch(
            kernel("tasks", records=graph.records),
            reads=[*graph.record_pages, table.buffer],
            writes=[queries, states],
            groups=count,
            params={"beam": self._beam, "top_level": graph.links.top_level},
        )
        return queries, states

    def _offer_mates(
        self, graph: ResidentGraph, minima: Buffer, screened: int, states: Buffer, part: range
    ) -> None:
        group_rows, across = self._screen.group_rows, self._screen.metric.tile.across
        self._batch.launch(
            beam_kernel("mates", graph, self._choice_shape, group_rows=group_rows, across=across),
            reads=[*graph.record_pages, minima],
            writes=[states],
            groups=len(part),
            params={"first": part.start, "beam": self._beam, "screened": screened},
        )

    def _choose(self, graph: ResidentGraph, states: Buffer, edges: Lists, part: range) -> None:
        self._batch.launch(
            beam_kernel("choose", graph, self._choice_shape),
            reads=[*graph.record_pages, *graph.links.buffers],
            writes=[states, edges.buffer],
            groups=len(part),
            params={
                "first": part.start,
                "beam": self._beam,
                "node_room": graph.links.node_room,
                "most_pins": self._most_pins,
                "rounds": steps_within_loop_budget(graph, self._choice_shape) * 3 // 4,
            },
        )

    def _link(self, graph: ResidentGraph, states: Buffer, edges: Lists, tasks: int, slices: int) -> None:
        batch, shared = self._batch, {"beam": self._beam, "node_room": graph.links.node_room}
        ordered = select_entries(batch, edges, Wanted(edges.length)).buffer
        batch.launch(
            kernel("attach", links=graph.links.layout),
            reads=[edges.buffer, ordered, states],
            writes=graph.links.buffers,
            groups=ceil_div(tasks, _THREADS),
            params={**shared, "tasks": tasks},
        )
        for part in split(range(edges.length), ceil_div(edges.length, slices)):
            if part.start:
                batch.submit_paced()
            batch.launch(
                beam_kernel("link", graph, self._link_shape),
                reads=[*graph.record_pages, ordered, states],
                writes=graph.links.buffers,
                groups=len(part),
                params={
                    **shared,
                    "first": part.start,
                    "edges": edges.length,
                    "most_pins": self._most_pins,
                    "rounds": steps_within_loop_budget(graph, self._link_shape) * 2 // 5,
                },
            )

    def record_twins(self, links: Links, earlier: Array, nodes: Array) -> None:
        """Link each of `nodes` to an `earlier` one with the same vector."""
        batch, pairs = self._batch, np.stack([earlier, nodes], axis=1).astype(np.uint32)
        for part in split(range(len(pairs)), batch.device.limits.staging_words // 2):
            table = batch.scratch(2 * len(part))
            upload(batch, pairs.__getitem__, part, 2, table)
            batch.launch(
                kernel("twins", links=links.layout),
                reads=[table.buffer],
                writes=links.buffers,
                groups=ceil_div(len(part), _THREADS),
                params={"pairs": len(part), "node_room": links.node_room},
            )


def _tasks(nodes: Array, levels: Array) -> Array:
    """Give the table of `wgsl/tasks.wgsl`: layer after layer, each in the nodes' order."""
    tasks, first = np.zeros((len(nodes) + levels.sum(), 4), np.uint32), 0
    for layer in range(levels.max() + 1):
        members = nodes[levels >= layer]
        tasks[first : first + len(members), 0] = members
        tasks[first : first + len(members), 1:3] = layer, first
        first += len(members)
    return tasks
