"""Linking one batch of nodes into a graph. A task is one node on one of its layers."""

import numpy as np

from ...index.search.plan import MAX_BEAM
from ...inputs.chunk import FLOAT32, Chunk
from ...metrics.spec import Family
from ...neighbors.prefilter import float32_prefilters
from ...runtime.host import Array
from ...runtime.limits import ceil_div, round_up, split
from ...runtime.memory.buffers import Buffer, Span
from ...runtime.memory.transfer import upload
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS, Batch
from ...selection.keys import key_of
from ...selection.lists import Lists, Wanted, select_entries
from ...tiles.packing import RIGHT
from ..beam import (
    Walk,
    beam_kernel,
    beam_shape,
    pack_queries,
    query_words,
    state_words,
    steps_within_loop_budget,
)
from ..links import Links
from ..resident import ResidentGraph

_MOST_SLICES = 8
# A walk that is cut off after this many times its usual steps still has good candidates.
_PATIENCE = 2
# A task measures about this many beams of the nodes in its own batch.
_OFFERED_BEAMS = 4


class Insertion:
    """Launches the steps that link a batch of nodes, in sizes that suit the graph.

    Every step depends on the graph before the batch and on the tasks' order, never on timing.
    """

    def __init__(self, batch: Batch, graph: ResidentGraph, ef_construction: int) -> None:
        self._batch = batch
        links, limits, tuning = graph.links, graph.device.limits, batch.tuning
        self._beam = min(max(ef_construction, links.upper_width), MAX_BEAM)
        self._walk = Walk(graph, self._beam)
        # The tasks' vectors, which `tasks.wgsl` writes in whole quads.
        self._encoding, self._depth = graph.rows.codec.self_queries(graph.metric, graph.rows.dim)
        self._stride = round_up(self._encoding.words(self._depth), 4)
        self._prefilter = float32_prefilters(limits, tuning, graph.metric, self._depth)[0]
        walk_shape = beam_shape(graph, self._beam)
        # Without links to read, a step can be as wide as the smallest workgroup.
        self._choice_shape = walk_shape._replace(fan=tuning.walk_threads)
        self._link_shape = beam_shape(graph, max(2 * walk_shape.fan, 128))
        # Under an inner product every node has the same few anchors, and a search needs their slots most.
        has_few_anchors = graph.metric.exact.family is Family.INNER_PRODUCT
        self._most_pins = 2 if has_few_anchors else max(links.base_width // 4, 2)
        assert graph.metric.index
        coincident = graph.metric.index.coincident
        self._coincident_key = 0 if coincident is None else key_of(coincident)

        # One list may get an edge from every task. Its workgroup needs half of its loop budget for pruning.
        by_loops = self._link_shape.fan * steps_within_loop_budget(graph, self._link_shape) // 2
        task_words = max(state_words(self._beam), 2 * query_words(graph), 4 * links.base_width)
        by_memory = limits.chunk_words // task_words
        self.most_tasks = min(tuning.build_tasks, _MOST_SLICES * self._walk.most_at_once, by_loops, by_memory)
        by_minima = limits.chunk_words // self._prefilter.groups_in(self.most_tasks)
        self.slice_tasks = min(self._walk.most_at_once, by_minima, self.most_tasks)

    def record(self, graph: ResidentGraph, nodes: Array, levels: Array) -> Lists:
        """Link one batch, and give its edges. With up to `slice_tasks` tasks, nothing is submitted yet."""
        batch, tasks = self._batch, _tasks(nodes, levels)
        chunk, states = self._start(graph, tasks)
        queries = pack_queries(batch, graph, chunk).values if chunk.encoding != FLOAT32 else chunk.buffer
        edges = Lists.empty(batch, 1, len(tasks) * graph.links.base_width)
        slices = split(range(len(tasks)), self.slice_tasks)
        packed = self._prefilter.pack(batch, chunk, RIGHT)
        for part in slices:
            steps = self._walk.steps_for(len(part))
            for turn in range(ceil_div(_PATIENCE * self._walk.usual_steps, steps + 1)):
                self._walk.launch(batch, graph, queries, states, part, steps, resume=True, is_first=not turn)
            minima_stride = self._prefilter.groups_in(part.stop)
            minima = batch.scratch(len(part) * minima_stride).buffer
            self._prefilter.find_minima(batch, chunk.part(part), packed, part.stop, minima)
            self._offer_batch_candidates(graph, minima, minima_stride, states, part)
            self._choose(graph, states, edges, part)
            if len(slices) > 1:
                batch.submit()
        self._link(graph, states, edges, len(tasks), len(slices))
        return edges

    def _start(self, graph: ResidentGraph, tasks: Array) -> tuple[Chunk, Buffer]:
        batch, count, stride = self._batch, len(tasks), self._stride
        table = batch.scratch(tasks.size)
        upload(batch, tasks.__getitem__, range(count), tasks.shape[1], table)
        queries, states = (batch.scratch(count * words).buffer for words in (stride, state_words(self._beam)))
        batch.launch(
            kernel("hnsw/build/tasks", records=graph.records, exact=graph.metric.is_wide),
            {**graph.record_buffers, "tasks": table.buffer, "queries": queries, "states": states},
            groups=count,
            group_terms=(stride + self._beam) * VALUE_TERMS,
            params={"beam": self._beam, "top_level": graph.links.top_level},
        )
        return Chunk(queries, 0, stride, count, self._depth, self._encoding), states

    def _offer_batch_candidates(
        self, graph: ResidentGraph, minima: Buffer, minima_stride: int, states: Buffer, part: range
    ) -> None:
        grouping = self._prefilter.grouping
        layout = {"group_rows": grouping.size, "spacing": grouping.spacing}
        self._batch.launch(
            beam_kernel("hnsw/build/batch_candidates", graph, self._choice_shape, **layout),
            {**graph.record_buffers, "minima": minima, "states": states},
            groups=len(part),
            group_terms=self._walk.step_terms * ceil_div(min(part.stop, _OFFERED_BEAMS * self._beam), 32),
            params={
                "first": part.start,
                "dim": graph.rows.dim,
                "beam": self._beam,
                "minima_stride": minima_stride,
            },
        )

    def _choose(self, graph: ResidentGraph, states: Buffer, edges: Lists, part: range) -> None:
        self._batch.launch(
            beam_kernel("hnsw/build/choose", graph, self._choice_shape, coincident_key=self._coincident_key),
            {**graph.record_buffers, **graph.links.buffers, "states": states, "edges": edges.buffer},
            groups=len(part),
            group_terms=self._walk.step_terms * self._beam // 4,
            params={
                "first": part.start,
                "dim": graph.rows.dim,
                "beam": self._beam,
                "node_room": graph.links.node_room,
                "most_pins": self._most_pins,
                "rounds": steps_within_loop_budget(graph, self._choice_shape) * 3 // 4,
            },
        )

    def _link(self, graph: ResidentGraph, states: Buffer, edges: Lists, tasks: int, slices: int) -> None:
        batch, threads = self._batch, self._batch.tuning.link_threads
        ordered = select_entries(batch, edges, Wanted(edges.length))
        batch.launch(
            kernel("hnsw/build/attach", links=graph.links.layout, threads=threads),
            {**graph.links.buffers, "sorted": ordered.buffer, "states": states, "edges": edges.buffer},
            groups=ceil_div(tasks, threads),
            params={"beam": self._beam, "node_room": graph.links.node_room, "tasks": tasks},
        )
        self._link_back(graph, states, self._beam, ordered, slices)

    def _link_back(self, graph: ResidentGraph, states: Buffer, beam: int, edges: Lists, slices: int) -> None:
        """Add sorted edges, whose tasks have `states` with beams of this width."""
        batch = self._batch
        for part in split(range(edges.length), ceil_div(edges.length, slices)):
            if part.start:
                batch.submit()
            batch.launch(
                beam_kernel("hnsw/build/link", graph, self._link_shape, coincident_key=self._coincident_key),
                {**graph.links.buffers, **graph.record_buffers, "sorted": edges.buffer, "states": states},
                groups=len(part),
                group_terms=self._walk.step_terms,
                params={
                    "beam": beam,
                    "node_room": graph.links.node_room,
                    "first": part.start,
                    "dim": graph.rows.dim,
                    "edges": edges.length,
                    "most_pins": self._most_pins,
                    "rounds": steps_within_loop_budget(graph, self._link_shape) * 2 // 5,
                },
            )

    def record_repairs(self, graph: ResidentGraph, lists: Array) -> Span:
        """Replace the links that these lists, each a (node, layer), have to nodes past the graph's.

        Gives the table for `return_repairs`.
        """
        batch, shape = self._batch, self._link_shape
        table, steps = batch.scratch(lists.size), steps_within_loop_budget(graph, shape)
        upload(batch, lambda some: lists[some].astype(np.uint32), range(len(lists)), 2, table)
        batch.launch(
            beam_kernel("hnsw/build/repair", graph, shape, coincident_key=self._coincident_key),
            {**graph.record_buffers, **graph.links.buffers, "lists": table.buffer},
            groups=len(lists),
            group_terms=self._walk.step_terms * shape.fan,
            params={
                "dim": graph.rows.dim,
                "nodes": graph.links.nodes,
                "node_room": graph.links.node_room,
                "offers": max(steps // 4, 1),
                "rounds": steps * 2 // 5,
            },
        )
        return table

    def return_repairs(self, graph: ResidentGraph, table: Span) -> None:
        """Link back along the new links, as an insertion does. Every list must have been repaired."""
        batch, tasks, threads = self._batch, table.words // 2, self._batch.tuning.link_threads
        states = batch.scratch(tasks * state_words(0)).buffer
        edges = Lists.empty(batch, 1, tasks * graph.links.base_width)
        batch.launch(
            kernel("hnsw/build/return_edges", links=graph.links.layout, threads=threads),
            {**graph.links.buffers, "lists": table.buffer, "states": states, "edges": edges.buffer},
            groups=ceil_div(edges.length, threads),
            params={"beam": 0, "node_room": graph.links.node_room, "tasks": tasks},
        )
        self._link_back(graph, states, 0, select_entries(batch, edges, Wanted(edges.length)), 1)

    def record_duplicates(self, links: Links, earlier: Array, nodes: Array) -> None:
        """Link each of `nodes` to an `earlier` one with the same vector."""
        batch, pairs = self._batch, np.stack([earlier, nodes], axis=1).astype(np.uint32)
        threads = batch.tuning.link_threads
        for part in split(range(len(pairs)), batch.device.limits.staging_words // 2):
            table = batch.scratch(2 * len(part))
            upload(batch, pairs.__getitem__, part, 2, table)
            batch.launch(
                kernel("hnsw/build/duplicates", links=links.layout, threads=threads),
                {**links.buffers, "pairs": table.buffer},
                groups=ceil_div(len(part), threads),
                params={"pairs": len(part), "node_room": links.node_room},
            )


def _tasks(nodes: Array, levels: Array) -> Array:
    """Give the table of `wgsl/hnsw/build/tasks.wgsl`: layer after layer, each in the nodes' order."""
    tasks, first = np.zeros((len(nodes) + levels.sum(), 4), np.uint32), 0
    for layer in range(levels.max() + 1):
        members = nodes[levels >= layer]
        tasks[first : first + len(members), 0] = members
        tasks[first : first + len(members), 1:3] = layer, first
        first += len(members)
    return tasks
