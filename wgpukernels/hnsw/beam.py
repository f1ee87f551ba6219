"""Sizing the kernels that keep a beam, and starting `wgsl/hnsw/walk.wgsl`."""

import math
from typing import NamedTuple

from ..inputs.chunk import Chunk
from ..runtime.limits import LOOP_BUDGET, ceil_div, power_of_two
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import Kernel, kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE
from ..tiles.packing import Packed, pack
from .resident import ResidentGraph

_WORKGROUP_WORDS = 4096 - 32  # less a few counters
_ENTRIES_PER_THREAD = 4
_HEADER_ENTRIES = 4
# A walk expands its beam once over, plus about this many nodes on the way in.
_APPROACH_STEPS = 32
_DUPLICATES_LEVEL = -1


class BeamShape(NamedTuple):
    threads: int
    fan: int  # nodes measured in one step
    team: int  # lanes that share one distance
    unroll: int  # loads that a lane makes at once; a query of this many vec4s a lane stays in registers
    capacity: int
    visited: int  # slots in the table of visited nodes
    unrolled: bool


def beam_shape(graph: ResidentGraph, beam: int, *, wide: bool = False) -> BeamShape:
    """Size a walk's workgroup. A `wide` one measures all of a step's nodes at once, with the same results."""
    tuning = graph.device.tuning
    fan = max(power_of_two(max(graph.links.base_width, graph.links.upper_width)), 32)
    capacity = max(power_of_two(beam), tuning.wide_walk_threads if wide else 64)
    team = tuning.walk_team if graph.records.quads > 32 and fan <= 64 else 4
    threads = max(fan, capacity // _ENTRIES_PER_THREAD, tuning.walk_threads)
    threads = max(threads, min(fan * team, tuning.wide_walk_threads)) if wide else threads
    spare_words = _WORKGROUP_WORDS - 2 * capacity - fan * (team + 3)
    short = graph.records.loads <= 32 and capacity <= 256 and not wide
    most_visited = tuning.walk_visited_short if short else tuning.walk_visited_long
    visited = min(most_visited, power_of_two(spare_words) // 2)
    # A wide load is twice as long, and a slow compiler also takes long to split it.
    unroll = tuning.wide_walk_unroll if wide else tuning.walk_unroll
    unroll //= 2 if graph.records.encoding.is_wide and not tuning.unrolled else 1
    return BeamShape(threads, fan, team, unroll, capacity, visited, tuning.unrolled)


def beam_kernel(path: str, graph: ResidentGraph, shape: BeamShape, **inputs: int) -> Kernel:
    links = graph.links.layout
    return kernel(path, shape=shape, formula=graph.formula, records=graph.records, links=links, **inputs)


def query_words(graph: ResidentGraph) -> int:
    form = graph.formula.form
    return 4 * graph.records.quads * form.value_words + graph.records.encoding.trailer_words


def pack_queries(batch: Batch, graph: ResidentGraph, chunk: Chunk) -> Packed:
    return pack(
        batch, chunk, graph.formula.form, panel=1, depth=query_words(graph), params=graph.metric.params
    )


def state_words(beam: int) -> int:
    return 2 * (_HEADER_ENTRIES + beam)


def steps_within_loop_budget(graph: ResidentGraph, shape: BeamShape) -> int:
    """Give the steps that one dispatch can take, counting every loop's last test as an iteration."""
    rounds = ceil_div(shape.fan * shape.team, shape.threads) + 1
    loads = ceil_div(graph.records.loads, shape.team * shape.unroll) + 2
    if graph.metric.estimates and not shape.unrolled:  # each load's planes are a loop too
        loads *= 1 + shape.unroll * (graph.records.load_quads + 1)
    merge = shape.fan + 1
    # lavapipe enters a loop once even in a branch that no lane takes.
    return LOOP_BUDGET // (rounds * loads + merge + 5)


class Walk:
    """Launches walks with one width of beam. If few run `at_once`, each gets a wide workgroup."""

    def __init__(self, graph: ResidentGraph, beam: int, at_once: float = math.inf) -> None:
        self._beam = beam
        self._shape = beam_shape(graph, beam, wide=at_once <= graph.device.tuning.wide_walks)
        self.step_terms = self._shape.fan * max(query_words(graph), 64) * VALUE_TERMS
        self._block_steps = graph.device.limits.block_terms // self.step_terms
        self._most_steps = steps_within_loop_budget(graph, self._shape)
        self.usual_steps = beam + _APPROACH_STEPS
        self.most_at_once = max(self._block_steps // self.usual_steps, 1)

    def steps_for(self, active: int) -> int:
        """Give the steps that this many unfinished walks may take in one dispatch."""
        return max(min(2 * self._block_steps // active, self._most_steps), 1)

    def launch(
        self,
        batch: Batch,
        graph: ResidentGraph,
        queries: Buffer,
        states: Buffer,
        walks: range,
        steps: int,
        *,
        resume: bool,
        is_first: bool,
        requests: int = NONE,
    ) -> None:
        """Take up to `steps` steps of each walk.

        Only a launch that `is_first` is timed, since most walks end in that one. For `requests`,
        see wgsl/hnsw/lib/requests.wgsl.
        """
        links = graph.links
        batch.launch(
            beam_kernel("hnsw/walk", graph, self._shape),
            {**graph.record_buffers, **links.buffers, "queries": queries, "states": states},
            groups=len(walks),
            group_terms=min(steps, self.usual_steps) * self.step_terms,
            may_skip=not is_first,
            params={
                "first": walks.start,
                "dim": graph.rows.dim,
                "beam": self._beam,
                "requests": requests,
                "steps": steps,
                "resume": resume,
                "last_level": _DUPLICATES_LEVEL if graph.has_duplicates else 0,
                "nodes": links.nodes,
                "node_room": links.node_room,
                "entry": links.entry,
                "top_level": links.top_level,
            },
        )
