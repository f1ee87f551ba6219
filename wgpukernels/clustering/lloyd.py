"""Lloyd's iterations, with scikit-learn's rules for stopping and for empty clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.chunk import Chunk
from ..runtime.array import DeviceArray, location
from ..runtime.host import Array
from ..runtime.limits import ceil_div
from ..runtime.memory.buffers import Span
from ..runtime.memory.storage import upload_table
from ..runtime.memory.transfer import download, download_into
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..runtime.submit.recording import Loop
from ..selection.keys import NONE, key_of
from ..selection.lists import Wanted, merge, select
from .dataset import WORKING_WORDS, Assigned, span_of
from .dispatch import Data, assigners_for, means_for
from .means import Report

_ALWAYS_SCORED = 2  # centres for each row, whatever the shortlist


class Lloyd:
    def __init__(self, data: Data, k: int) -> None:
        self._data, self._batch, self._k = data, data.batch, k
        first, *self._later_assigners = assigners_for(data, k)
        self._assigner, self._means = first(), means_for(data, k)
        self._recorded: Loop | None = None
        self._outputs: list[Assigned] = []  # of the recorded pass

    def run(self, start: Chunk, max_iter: int, least_shift: float, advance: Callable[[int], object]) -> int:
        """Move `start` until a step's squared moves sum to `least_shift`, and give the number of steps."""
        batch, hashes, n_iter = self._batch, None, 0
        while n_iter < max_iter:
            n_iter += 1
            report = self._step(start)
            empty = np.flatnonzero(report.weights == 0)
            is_refilled = len(empty) and self._refill(start, empty)
            is_settled = not is_refilled and report.shifts.sum() <= least_shift
            batch.copy(span_of(self._means.moved), span_of(start))
            advance(1)
            if is_settled or (hashes is not None and np.array_equal(hashes, report.hashes)):
                break
            hashes = report.hashes
            if self._later_assigners and self._scores_too_many(report):
                self._recorded, self._outputs = None, []
                del self._assigner  # its packed rows make room for the next one's
                self._assigner = self._later_assigners.pop(0)()
        return n_iter

    def _step(self, centres: Chunk) -> Report:
        if self._recorded:
            self._recorded.turn()
        elif self._can_record():
            body = partial(self._pass, centres=centres, visit=self._outputs.append)
            self._recorded = Loop(self._batch, body, starts=True)
        else:
            self._pass(self._batch, centres)
        return self._means.report(self._batch)

    def measure(self, centres: Chunk, labels: AnyArray | None = None, squares: Array | None = None) -> Report:
        """Assign the rows, and fill any arrays that are given. Squares are in the dataset's scale.

        After `run`, give the centres that it moved and no `squares`, since its recorded pass is replayed.
        """

        def store(assigned: Assigned) -> None:
            rows = assigned.portion.rows
            if labels is not None:
                self._store_labels(assigned, labels)
            if squares is not None:
                words = download(self._batch, Span(assigned.squares, 0, len(rows)))
                squares[rows.start : rows.stop] = words.view(np.float32)

        if self._recorded:
            self._recorded.turn()
            for assigned in self._outputs:
                store(assigned)
        else:
            self._pass(self._batch, centres, store)
        return self._means.report(self._batch)

    def _store_labels(self, assigned: Assigned, labels: AnyArray) -> None:
        batch, rows = self._batch, assigned.portion.rows
        found, threads = batch.scratch(2 * len(rows)), batch.tuning.elementwise_threads
        batch.launch(
            kernel("clustering/labels", threads=threads),
            {"entries": assigned.entries, "labels": found.buffer},
            groups=ceil_div(len(rows), threads),
            params={"rows": len(rows)},
        )
        if isinstance(labels, DeviceArray):
            location(labels)[0].copy_from(batch, found, 2 * rows.start)
        else:
            download_into(batch, found, labels[rows.start : rows.stop])

    def _pass(
        self,
        batch: Batch,
        centres: Chunk,
        visit: Callable[[Assigned], None] = lambda _: None,
        references: Chunk | None = None,
    ) -> None:
        """Rows are summed as differences from the centres, or from `references` if `visit` moves some."""
        self._means.begin(batch)
        for assigned in self._assigner.assign(batch, centres):
            visit(assigned)
            self._means.add(batch, assigned, references or centres)
        self._means.finish(batch, references or centres, spherical=self._data.cosine)

    def _can_record(self) -> bool:
        has_room = self._data.count * WORKING_WORDS <= self._batch.device.limits.chunk_words
        return self._assigner.is_kept and has_room

    def _scores_too_many(self, report: Report) -> bool:
        spare = report.scored.sum() / self._data.count - _ALWAYS_SCORED
        return bool(spare * self._batch.tuning.int8_centres_per_score > self._k)

    def _refill(self, centres: Chunk, empty: Array) -> bool:
        """Redo a step with the farthest rows in the empty clusters, unless every row is on a centre."""
        batch, data, farthest = self._batch, self._data, None
        for portion, _, squares, _ in self._assigner.assign(batch, centres):
            scores, wanted = Span(squares, 0, len(portion.rows)), Wanted(len(empty), flip=NONE)
            farthest = merge(
                batch, farthest, select(batch, scores, 1, wanted, portion.rows.start), len(empty)
            )
        assert farthest
        keys, rows = download(batch, farthest.span).reshape(-1, 2).T
        if not len(rows := rows[keys ^ NONE > key_of(0.0)]):
            return False
        moves = upload_table(batch.device, np.column_stack([empty[: len(rows)], rows]).astype(np.uint32))
        references = data.empty_centres(self._k)
        batch.copy(span_of(centres), span_of(references))

        def relocate(assigned: Assigned) -> None:
            portion = assigned.portion
            batch.launch(
                kernel(
                    "clustering/relocate", reading=portion.reading, threads=batch.tuning.elementwise_threads
                ),
                {
                    **portion.buffers,
                    "moves": moves,
                    "centres": references.buffer,
                    "entries": assigned.entries,
                },
                groups=len(rows),
                group_terms=data.stride * VALUE_TERMS,
                params={**portion.params, **data.params, "first_row": portion.rows.start},
            )

        self._pass(batch, centres, relocate, references)
        return True


def mean_variance(data: Data) -> float:
    """Give the mean of the columns' unweighted variances, in the dataset's scale."""
    batch, origin, means = data.batch, data.centres_of(data.origin[None]), means_for(data, 1)
    means.begin(batch)
    for assigned in assigners_for(data, 1)[0]().assign(batch, origin, weighted=False):
        means.add(batch, assigned, origin)
    means.finish(batch, origin, spherical=False)
    report = means.report(batch)
    return max(float(report.squares[0] / max(report.weights[0], 1) - report.shifts[0]), 0) / data.columns
