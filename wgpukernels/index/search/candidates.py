"""Scoring each query's own rows: the host side of `wgsl/index/score_candidates.wgsl`."""

from ...inputs.chunk import Chunk
from ...runtime.memory.buffers import Span
from ...runtime.submit.launcher import Batch
from ...selection.lists import Lists
from ...tiles.streaming import Stream


def score_candidates(
    batch: Batch,
    stream: Stream,
    queries: Chunk,
    rows: Chunk,
    numbers: Span,
    entries: Lists,
    first_row: int | None,
) -> None:
    """Write an entry for each candidate, whose row `numbers` are listed query after query.

    `rows` is a page of an index, which starts at `first_row`. With None it holds the candidates themselves.
    """
    stream.launch(
        batch,
        "index/score_candidates",
        queries,
        rows,
        {"numbers": numbers.buffer, "entries": entries.buffer},
        {"candidates": entries.length, "first_index": first_row or 0},
        candidates=entries.length,
        gathered=first_row is None,
    )
