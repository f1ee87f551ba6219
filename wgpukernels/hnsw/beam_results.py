"""How wide a search's beam is, and reading hits from it: the host side of `wgsl/hnsw/beam_results.wgsl`."""

import math
from enum import IntEnum
from typing import NamedTuple

from ..index.search.eligible import Eligible
from ..index.search.requests import Terms
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE
from ..selection.results import ResultBuffer
from ..tiles.packing import Packed
from .beam import MAX_BEAM
from .resident import ResidentGraph


class Status(IntEnum):
    """As in `wgsl/hnsw/lib/state.wgsl`."""

    DONE = 0
    WALKING = 1
    SHORT = 2
    REFUSED_NOT_FINITE = 4
    REFUSED_HUGE = 5


class Beam(NamedTuple):
    width: int
    enough: int  # hits; a walk that ends with fewer is left to exact search


def plan_beam(graph: ResidentGraph, terms: Terms) -> Beam | None:
    """Give None if exact search should answer: a beam would be too wide, or a filter leaves few rows.

    Nodes that are not eligible still take places. But a wider beam is also surer of its nearest, so widening
    by the root of their dilution keeps the recall, as long as there is room for twice `k` hits.
    """
    k, total, ef = terms.k, terms.eligible.total, max(terms.ef, terms.k)
    dilution = graph.links.nodes / total if total else math.inf
    few = total < graph.table.total and total <= graph.device.tuning.scanned_rows_per_place * ef * dilution
    if few or ef > MAX_BEAM or ef * dilution > 2 * MAX_BEAM:
        return None
    width = min(math.ceil(max(ef * math.sqrt(dilution), min(ef, 2 * k) * dilution)), MAX_BEAM)
    return Beam(width, min(max(k, int(width / dilution) // 2), total))


def launch_results(
    batch: Batch,
    graph: ResidentGraph,
    queries: Packed,
    states: Buffer,
    found: ResultBuffer,
    walks: int,
    beam: Beam,
    eligible: Eligible,
    requests: int = NONE,
) -> None:
    """With `requests`, as in `wgsl/hnsw/lib/requests.wgsl`, it takes only the walks for these rows."""
    ids = {"ids": eligible.stored.ids.pages[0]} if eligible.stored.ids else {}
    mask = {} if eligible.everything else {"eligible": eligible.bits_on_device}
    batch.launch(
        kernel("hnsw/beam_results", filtered=bool(mask), has_ids=bool(ids)),
        {**mask, **ids, "query_stats": queries.stats, "states": states, "results": found.buffer},
        groups=walks,
        group_terms=beam.width * VALUE_TERMS,
        params={
            "beam": beam.width,
            "k": found.hits // walks,
            "enough": beam.enough,
            "stats_words": graph.formula.form.stats_words,
            "requests": requests,
            "tag": 0 if requests == NONE else eligible.tag,
        },
    )
