"""Sizing the kernel that keeps a beam: `wgsl/walk.wgsl`."""

from typing import NamedTuple

from ..neighbors.metrics import SEARCH_METRICS
from ..runtime.limits import LOOP_BUDGET, ceil_div
from ..runtime.shaders import Kernel, kernel
from .resident import ResidentGraph

# With its other tables, this many 8-byte entries fill WebGPU's 16 KiB of workgroup memory.
MAX_BEAM = 1024
_WORKGROUP_WORDS = 4096 - 32  # less a few counters
_ENTRIES_PER_THREAD = 4


class BeamShape(NamedTuple):
    threads: int
    fan: int  # nodes offered in one step
    team: int  # lanes that share one distance
    unroll: int  # vec4s that a lane loads at once; a query that fits in these stays in registers
    capacity: int
    visited: int  # slots in the table of visited nodes


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def beam_shape(graph: ResidentGraph, beam: int) -> BeamShape:
    fan = max(_power_of_two(max(graph.base_width, graph.upper_width)), 32)
    capacity = max(_power_of_two(beam), 64)
    team = 8 if graph.quads > 32 and fan <= 64 else 4
    threads = max(fan, capacity // _ENTRIES_PER_THREAD, 64)
    spare_words = _WORKGROUP_WORDS - 2 * capacity - fan * (team + 3)
    visited = min(1024, _power_of_two(spare_words) // 2)
    return BeamShape(threads, fan, team, 8, capacity, visited)


def walk_kernel(graph: ResidentGraph, shape: BeamShape) -> Kernel:
    return kernel(
        "walk",
        shape=shape,
        metric=SEARCH_METRICS[graph.metric],
        quads=graph.quads,
        record_quads=graph.record_words // 4,
        page_nodes=graph.page_nodes,
        pages=len(graph.records.pages),
    )


def steps_within_loop_budget(graph: ResidentGraph, shape: BeamShape) -> int:
    """Give the steps that one dispatch can take, counting every loop's last test as an iteration."""
    rounds = ceil_div(shape.fan * shape.team, shape.threads) + 1
    loads = ceil_div(graph.quads, shape.team * shape.unroll) + 2
    merge = shape.fan + 1
    # lavapipe enters a loop once even in a branch that no lane takes.
    return LOOP_BUDGET // (rounds * loads + merge + 4)
