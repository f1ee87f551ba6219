"""Reading hits from the beams of finished walks: the host side of `wgsl/hnsw/beam_results.wgsl`."""

from enum import IntEnum

from ..index.search.eligible import Eligible
from ..index.search.plan import Beam
from ..runtime.memory.buffers import Buffer
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE
from ..selection.results import ResultBuffer
from ..tiles.packing import Packed
from .resident import ResidentGraph


class Status(IntEnum):
    """As in `wgsl/hnsw/lib/state.wgsl`."""

    DONE = 0
    WALKING = 1
    SHORT = 2
    REFUSED_NOT_FINITE = 4
    REFUSED_HUGE = 5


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
    """Write each walk's eligible hits to `found`.

    With `requests`, as in `wgsl/hnsw/lib/requests.wgsl`, it takes only the walks that have this filter.
    """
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
