"""Exact search of an index for a few queries, where planning would take as long as reading the rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.nearest import SIZE_ADVICE, is_brief, receive_in_place
from ...neighbors.plan import SCORE_EVERY_ROW
from ...neighbors.results import Neighbors
from ...runtime.host import Array
from ...runtime.limits import WORD, power_of_two
from ...runtime.memory.buffers import Span
from ...runtime.memory.cache import RecordedCalls
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch, Recording
from ...selection.keys import NONE
from ...selection.lists import Lists, Wanted, select_entries
from ...selection.results import NOT_FINITE, UNPROVEN, ResultBuffer, Results
from ...tiles.streaming import Stream
from ..storage.stored import StoredRows
from .candidates import score_candidates
from .eligible import MOST_LISTED, Eligible
from .int8_copy import Int8Copy
from .requests import Request, hand_out, in_runs, most_together, read_results, words_of
from .trees import Shortcut, through_trees

_RECORDINGS = 4
# One for several queries may keep this share of the index's memory.
_RECORDED_SHARE = 1 / 32


class _Scan(NamedTuple):
    """The commands of one search, with its working memory."""

    batch: Batch
    words: Span  # of the queries
    queries: Chunk
    found: ResultBuffer


class _Started(NamedTuple):
    scan: _Scan
    k: int
    eligible: Eligible
    shortcut: Shortcut | None
    give_back: Callable[[], None]


class Scans:
    """For one version of an index."""

    def __init__(self, metric: MetricSpec, stored: StoredRows, copy: Int8Copy | None) -> None:
        self._metric, self._stored, self._copy = metric, stored, copy
        self._recorded = RecordedCalls[_Scan](_RECORDINGS)

    def start(self, batch: Batch, requests: list[Request]) -> Iterator[Download]:
        """Requests with the same rows read them once, and all those with few rows share one launch."""
        listed, alike = list[Request](), defaultdict[Eligible, list[Request]](list)
        most = most_together(self._stored)
        for request in requests:
            eligible = request.terms.eligible
            is_listed = eligible.total <= MOST_LISTED and not eligible.everything
            (listed if is_listed else alike[eligible]).append(request)
        for some, count in in_runs(listed, most):
            yield self._score_listed(batch, some, count)
        runs = [run for same in alike.values() for run in in_runs(same, most)]
        for number, (some, count) in enumerate(runs):
            yield self._scan(batch, some, count, may_record=number < _RECORDINGS)

    def nearest(self, queries: Rows, k: int, eligible: Eligible, *, resident: bool) -> Neighbors | None:
        """Search for one call's queries, which may be on the device. Gives None if there are too many."""
        batch, count = Batch(self._stored.storage.device), queries.count
        is_few = count < batch.tuning.fewest_tiled(self._stored.width)
        shortcut = self._shortcut(count, k, eligible, takes_int8=is_few or batch.tuning.int8_prefilter)
        if not (is_few or shortcut):
            return None
        records = self._may_record(count, eligible, shortcut)
        started = self._start(
            batch, queries, partial(queries.put, batch), count, k, eligible, shortcut, records
        )
        results = Results(batch, (*queries.array.shape[:-1], k), resident=resident, advice=SIZE_ADVICE)
        statuses = results.receive(started.scan.found, 0, count)
        if statuses.max() >= NOT_FINITE:
            queries.refuse_bad_values()
        self._finish(batch, started, statuses, lambda: results)
        return Neighbors(results.values, results.ids)

    def _shortcut(
        self, count: int, k: int, eligible: Eligible, *, takes_int8: bool = True
    ) -> Shortcut | None:
        if trees := through_trees(self._metric, count, k, eligible):
            return trees
        return self._copy.plan(self._metric, k, eligible) if self._copy and takes_int8 else None

    def _may_record(self, count: int, eligible: Eligible, shortcut: Shortcut | None) -> bool:
        stored = self._stored
        scores = count * (shortcut.scores if shortcut else eligible.total)
        small = count == 1 or scores * WORD <= _RECORDED_SHARE * stored.storage.nbytes
        return eligible.recurs and small and is_brief(stored.storage.device.limits, scores, stored.stride)

    def _scan(self, batch: Batch, requests: list[Request], count: int, *, may_record: bool) -> Download:
        eligible, k = requests[0].terms.eligible, max(request.terms.k for request in requests)
        shortcut, words = self._shortcut(count, k, eligible), words_of(requests)
        # The number of queries varies, so a recording takes a power of two of them.
        padded = min(power_of_two(count), most_together(self._stored))
        records = may_record and self._may_record(padded, eligible, shortcut)
        lists = padded if records else count
        words += words[: len(words) // count] * (lists - count)
        put = partial(batch.write, words=np.frombuffer(words, np.uint32))
        started = self._start(batch, requests[0].route.like, put, lists, k, eligible, shortcut, records)

        def deliver(words: Array) -> None:
            found, statuses = read_results(words, lists, k)
            again = self._finish(
                batch,
                started,
                statuses[:count],
                lambda: Results(batch, (lists, k), resident=False, advice=SIZE_ADVICE),
            )
            hand_out(requests, Neighbors(again.values, again.ids) if again else found, statuses >= NOT_FINITE)

        return Download(started.scan.found.span(lists), deliver)

    def _start(
        self,
        batch: Batch,
        like: Rows,
        put: Callable[[Span], object],
        count: int,
        k: int,
        eligible: Eligible,
        shortcut: Shortcut | None,
        records: bool,
    ) -> _Started:
        """`put` writes `count` queries, which are encoded `like` these."""

        def launch(batch: Batch, words: Span) -> _Scan:
            queries = like.chunk_in(batch, words, count)
            if shortcut:
                lists, ids = shortcut.run(batch, queries), shortcut.ids
            else:
                ids = (rows := eligible.rows()).ids
                lists = ExactSearch(batch, self._metric, rows).run(SCORE_EVERY_ROW, queries, Wanted(k))
            found = ResultBuffer.empty(batch, count * k, count)
            found.fill(batch, lists, k, ids=ids)
            return _Scan(batch, words, queries, found)

        size, device = count * like.stride, batch.device
        if not records:
            put(words := batch.scratch(size))
            return _Started(launch(batch, words), k, eligible, shortcut, lambda: None)
        key = eligible, count, k, like.encoding, shortcut and shortcut.name, device.tuning, device.epoch
        scan, give_back = self._recorded.borrow(key, lambda: launch(Recording(device), batch.scratch(size)))
        put(scan.words)
        assert isinstance(scan.batch, Recording)
        scan.batch.append_to(batch)
        return _Started(scan, k, eligible, shortcut, give_back)

    def _finish(
        self, batch: Batch, started: _Started, statuses: Array, results: Callable[[], Results]
    ) -> Results | None:
        """Search again for the queries that a shortcut left unproven. If any, all go to `results`."""
        scan, k, eligible, shortcut, give_back = started
        again = None
        if shortcut:
            unproven = np.flatnonzero((statuses >= UNPROVEN) & (statuses < NOT_FINITE))
            shortcut.note(len(statuses), len(unproven))
            if len(unproven):
                rows, again = eligible.rows(), results()
                receive = partial(receive_in_place, batch, again, scan.found, 0, k, rows.ids)
                ExactSearch(batch, self._metric, rows).nearest(scan.queries, Wanted(k), receive, unproven)
        give_back()
        return again

    def _score_listed(self, batch: Batch, requests: list[Request], count: int) -> Download:
        stored, metric, like = requests[0].terms.eligible.stored, self._metric, requests[0].route.like
        k, width = max(each.terms.k for each in requests), max(each.terms.eligible.total for each in requests)
        numbers, first = np.full((count, width), NONE, np.uint32), 0
        for request in requests:
            numbers[first : first + request.count, : request.terms.eligible.total] = (
                request.terms.eligible.numbers
            )
            first += request.count
        words, table = batch.scratch(count * like.stride), batch.scratch(numbers.size)
        batch.write(words, np.frombuffer(words_of(requests), np.uint32))
        batch.write(table, numbers)
        stream = Stream(batch.device.limits, batch.tuning, metric.search_formula, metric.params, stored.width)
        queries, entries = (
            stream.prepare_queries(batch, like.chunk_in(batch, words, count)),
            Lists.empty(batch, count, width),
        )
        for page, rows in enumerate(stored.page_rows()):
            score_candidates(
                batch, stream, queries, stored.page_chunk(page, len(rows)), table, entries, rows.start
            )
        found = ResultBuffer.empty(batch, count * k, count)
        found.fill(batch, select_entries(batch, entries, Wanted(k)), k, ids=stored.ids)

        def deliver(words: Array) -> None:
            hits, statuses = read_results(words, count, k)
            hand_out(requests, hits, statuses >= NOT_FINITE)

        return Download(found.span(count), deliver)
