"""Scoring a search's candidates again, from the finer copy: the host side of `wgsl/index/refine.wgsl`."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.chunk import Chunk
from ..inputs.rows import Partition, Rows
from ..metrics.spec import MetricSpec
from ..neighbors.exact import NotFiniteError
from ..neighbors.nearest import SIZE_ADVICE, nearest
from ..neighbors.results import Neighbors
from ..runtime.array import DeviceArray
from ..runtime.buffers import Span
from ..runtime.host import Array, empty_on_host
from ..runtime.launcher import Batch
from ..runtime.limits import Limits, split
from ..runtime.progress import progress_bar
from ..runtime.storage import Storage
from ..runtime.transfer import Consumer, Downloads, upload, upload_by
from ..selection.keys import values_of
from ..selection.lists import ENTRY_WORDS, Lists, Wanted, select_entries
from ..selection.results import NOT_FINITE, ResultBuffer
from ..tiles.streaming import Stream
from .filters import Eligible
from .host_rows import HostRows
from .stored import StoredRows

# By default a smaller k gets as many candidates as this, since an estimate's error does not shrink with k.
_LEAST_K = 10
# The most risk that a query may end with. It overstates the share of neighbours missed several times.
_TOLERATED_RISK = 0.12
_SAMPLED_ERRORS = 16
_WIDENING = 3
_MOST_WIDENED = 1024  # a graph's widest beam
_HELD_CANDIDATES = 1 << 22
# Words of a result buffer for each candidate, at most: a hit, an entry and a status.
_RESULT_WORDS = 6
_DAMAGED = "the index's finer copy holds NaN or inf, so its file was damaged"


class Request(NamedTuple):
    given: AnyArray  # the queries
    k: int
    oversample: float | None
    progress: bool | None
    exact_rows: Callable[[AnyArray], Rows]  # of some queries, for the finer copy
    # Gives this many for some queries, by row number and on the host. It also takes `progress`.
    candidates: Callable[[AnyArray, int, bool | None], Neighbors]


class _Hits(NamedTuple):
    distances: Array
    ids: Array

    @classmethod
    def empty(cls, queries: int, k: int) -> "_Hits":
        return cls(*(empty_on_host((queries, k), dtype, SIZE_ADVICE) for dtype in (np.float32, np.int64)))


def _uploaded(batch: Batch, finer: HostRows, numbers: Array) -> Chunk:
    encoding, dim = finer.codec.encoding, finer.dim
    stride, dtype = encoding.row_words(dim), finer.codec.empty(dim).dtype

    def write(some: slice, words: Array) -> None:
        rows = words.view(dtype).reshape(some.stop - some.start, -1)
        finer.gather(numbers[some], rows[:, :dim])
        rows[:, dim:] = 0

    span = batch.upload_target(len(numbers) * stride)
    upload_by(batch, write, range(len(numbers)), stride, span)
    return Chunk(span.buffer, 0, stride, len(numbers), dim, encoding, zero_padded=encoding.per_word > 1)


class _FinerRows:
    """A `RowSource` of the finer copy's rows with these numbers."""

    def __init__(self, finer: HostRows, numbers: Array, ids: Storage) -> None:
        self._finer, self._numbers = finer, numbers
        self.count, self.dim, self.ids = len(numbers), finer.dim, ids

    def partition(self, limits: Limits) -> Partition:
        return Partition(self.dim, [0, self.count], limits.chunk_words // (self.dim + 1), False)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        return _uploaded(batch, self._finer, self._numbers[rows.start : rows.stop])


def _risks(hits: Array, last_estimates: Array, errors: Array) -> Array:
    """Give the mean chance that a row as near as one of a query's hits has an estimate past the last one."""
    typical = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))
    leads = (last_estimates - hits) / np.where(typical > 0, typical, 1)
    chances = (1 - np.tanh(0.85 * leads)) / 2  # close to the normal tail
    return np.asarray(np.where(typical > 0, chances, 0).mean(axis=1))


class Refinement:
    """One search. With no `oversample`, a query at risk gets more candidates, and at last all rows."""

    def __init__(self, metric: MetricSpec, rows: StoredRows, eligible: Eligible, request: Request) -> None:
        assert rows.finer
        self._metric, self._rows, self._finer = metric, rows, rows.finer
        self._eligible, self._request = eligible, request
        self._batch = batch = Batch(rows.storage.device)
        limits = batch.device.limits
        self._stream = Stream(limits, batch.tuning, metric.search_formula, metric.params, rows.dim)
        self._words = max(rows.finer.codec.encoding.row_words(rows.dim), _RESULT_WORDS)  # for a candidate
        self._most = min(limits.chunk_words // self._words, eligible.total - 1)

    def run(self) -> Neighbors:
        given, k, oversample, progress, *_ = self._request
        wanted = oversample * k if oversample else self._rows.codec.oversample * max(k, _LEAST_K)
        count, shape = math.prod(given.shape[:-1]), (*given.shape[:-1], k)
        found = _Hits.empty(count, k)
        self._answer(np.arange(count), math.ceil(wanted), found, progress)
        if not isinstance(given, DeviceArray):
            return Neighbors(*(each.reshape(shape) for each in found))
        device = self._batch.device
        return Neighbors(
            *(DeviceArray(Storage.of(device, each), 0, shape, each.dtype.type) for each in found)
        )

    def _queries(self, chosen: Array) -> AnyArray:
        given = self._request.given
        return given if len(chosen) == math.prod(given.shape[:-1]) else given[chosen]

    def _answer(self, chosen: Array, width: int, found: _Hits, progress: bool | None) -> None:
        """Fill the places of the `chosen` queries from `width` candidates each, and more where at risk."""
        request, is_widest = self._request, width >= _MOST_WIDENED
        wider = self._eligible.total if is_widest else min(_WIDENING * width, _MOST_WIDENED)
        if width > self._most and len(chosen):
            found.distances[chosen], found.ids[chosen] = self._scanned(self._queries(chosen), progress)
            return
        for part in split(range(len(chosen)), _HELD_CANDIDATES // width):
            some = chosen[part.start : part.stop]
            queries, step = self._queries(some), max(width // _SAMPLED_ERRORS, 1)
            candidates = request.candidates(queries, width, progress)
            estimates, numbers = (np.reshape(each, (-1, width)) for each in candidates)
            hits, sampled = self._scored(request.exact_rows(queries), numbers, step, progress)
            found.distances[some], found.ids[some] = hits
            if request.oversample:
                continue
            errors = sampled - estimates[:, ::step]
            at_risk = _risks(hits.distances, estimates[:, -1:], errors) > _TOLERATED_RISK
            if is_widest:  # so many copies of one row would make every query near it read the whole copy
                at_risk &= np.ptp(errors, axis=1) > 0
            # These are few, so they get a bar only if they take long.
            self._answer(some[at_risk], wider, found, None if progress else progress)

    def _scanned(self, queries: AnyArray, progress: bool | None) -> Neighbors:
        """Search every eligible row of the finer copy."""
        request, (numbers, named) = self._request, self._eligible.numbers_and_ids()
        rows = _FinerRows(self._finer, numbers, Storage.of(self._batch.device, named))
        try:
            asked = request.exact_rows(queries)
            return nearest(
                self._batch, self._metric, asked, rows, request.k, resident=False, progress=progress
            )
        except NotFiniteError:
            raise ValueError(_DAMAGED) from None

    def _scored(self, queries: Rows, numbers: Array, step: int, progress: bool | None) -> tuple[_Hits, Array]:
        """Give the hits, and the distance of one candidate in every `step`."""
        batch, k, (count, width) = self._batch, self._request.k, numbers.shape
        hits = _Hits.empty(count, k)
        sampled = np.empty(numbers[:, ::step].shape, np.float32)

        def consume(band: slice, words: Array) -> None:
            lists = band.stop - band.start
            named, values, statuses, entries = np.split(words, np.cumsum([2 * lists * k, lists * k, lists]))
            if statuses.max() >= NOT_FINITE:
                raise ValueError(_DAMAGED)
            hits.ids[band] = named.view(np.int64).reshape(-1, k)
            hits.distances[band] = values.view(np.float32).reshape(-1, k)
            sampled[band] = values_of(entries.reshape(lists, width, ENTRY_WORDS)[:, ::step, 0])

        limits, downloads = batch.device.limits, Downloads(batch)
        candidates = min(limits.chunk_words // 2 // self._words, limits.staging_words // _RESULT_WORDS)
        most = min(candidates // width, self._stream.most_prepared)
        bands = queries.partition(limits).parts(most)
        with progress_bar(progress, "queries", count, brief=len(bands) == 1) as advance:
            waiting: list[tuple[Span, Consumer]] = []
            for band in bands:
                places = slice(band.start, band.stop)
                waiting.append((self._launch(queries, band, numbers[places]), partial(consume, places)))
                # One band behind, so that the device takes each while the host gathers the next.
                if len(waiting) > 1:
                    downloads.push(*waiting.pop(0))
                advance(len(band))
            downloads.push(*waiting.pop())
            downloads.finish()
        return hits, sampled

    def _launch(self, queries: Rows, band: range, numbers: Array) -> Span:
        """Give the words of a `ResultBuffer`, and after them every candidate's entry."""
        batch, k, (count, width) = self._batch, self._request.k, numbers.shape
        flat = numbers.astype(np.uint32).reshape(-1)
        rows, table = _uploaded(batch, self._finer, numbers.reshape(-1)), batch.upload_target(len(flat))
        upload(batch, flat.__getitem__, range(len(flat)), 1, table)
        entries = Lists.empty(batch, count, width)
        self._stream.launch(
            batch,
            "index/refine",
            self._stream.prepare_queries(batch, queries.stage(batch, band)),
            rows,
            {"numbers": table.buffer, "entries": entries.buffer},
            {"candidates": width},
            candidates=width,
        )
        result_words = count * (3 * k + 1)
        output = batch.scratch(result_words + entries.span.words)
        hits = select_entries(batch, entries, Wanted(k))
        ResultBuffer(output.buffer, count * k).fill(batch, hits, k, ids=self._rows.ids)
        batch.copy(entries.span, output._replace(offset=result_words))
        return output
