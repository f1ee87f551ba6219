"""Copying chosen rows from one storage to another: the host side of `wgsl/runtime/gather.wgsl`."""

from collections.abc import Iterator

import numpy as np

from ..host import Array
from ..limits import ceil_div, split
from ..shaders.templates import kernel
from ..submit.launcher import Batch
from .storage import Storage, upload_table


def gather(source: Storage, words: range, row_words: int, rows: Array, target: Storage) -> None:
    """Copy the chosen `rows` of an array into `target`, in order.

    The array lies at `words` in `source`. No row may cross a page of `target`, unless it is larger than one.
    """
    batch, limits = Batch(source.device), source.device.limits
    if row_words > limits.page_words:
        for place, row in enumerate(rows.tolist()):
            target.copy_words(batch, source, words[row * row_words :][:row_words], place * row_words)
        return
    bounds = _bounds(source, words, row_words)
    threads = batch.tuning.elementwise_threads
    for start, page in target.spans(range(target.words)):
        page_rows = rows[start // row_words :][: page.words // row_words]
        for piece in split(range(len(page_rows)), limits.chunk_words // max(row_words, 2)):
            for run, moves in _moves(page_rows[piece.start : piece.stop], bounds):
                window = source.window(batch, words[run.start * row_words : run.stop * row_words])
                table = upload_table(batch.device, moves)
                batch.launch(
                    kernel("runtime/gather", threads=threads),
                    {"source": window.buffer, "moves": table, "gathered": page.buffer},
                    groups=ceil_div(len(moves) * row_words, threads),
                    params={
                        "source_offset": window.offset,
                        "offset": piece.start * row_words,
                        "row_words": row_words,
                        "words": len(moves) * row_words,
                    },
                )
                batch.submit()


def _bounds(source: Storage, words: range, row_words: int) -> list[int]:
    """Cut the rows into runs that each lie in one page. A row that crosses a boundary is a run of its own."""
    edges = [*(start for start, _ in source.spans(words)), len(words)]
    return sorted({bound for edge in edges for bound in (edge // row_words, ceil_div(edge, row_words))})


def _moves(rows: Array, bounds: list[int]) -> Iterator[tuple[range, Array]]:
    """Group the wanted `rows` by the run of the source that they are in.

    Yield each such run with a table of pairs: a row's number within the run, and its place in `rows`.
    """
    if len(bounds) == 2:
        groups = [np.arange(len(rows))]
    else:
        runs = np.searchsorted(bounds[1:], rows, side="right").astype(np.min_scalar_type(len(bounds)))
        groups = np.split(runs.argsort(kind="stable"), np.bincount(runs).cumsum()[:-1])
    for number, places in enumerate(groups):
        if len(places):
            moves = np.empty((len(places), 2), np.uint32)
            moves[:, 0], moves[:, 1] = rows[places] - bounds[number], places
            yield range(bounds[number], bounds[number + 1]), moves
