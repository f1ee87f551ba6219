"""Moving words between host and device through kept staging buffers."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
import wgpu

from .background import Job
from .buffers import DOWNLOAD, UPLOAD, Span
from .errors import device_errors
from .host import Array, in_background, in_parallel
from .launcher import Batch
from .limits import MIB, WORD, split
from .native import mapped_address, unmap

# Gives the words to upload for a slice of rows. Several threads may call it at once.
RowReader = Callable[[slice], Array]
# Takes downloaded words, and must not keep them: they are a view of mapped memory.
Consumer = Callable[[Array], object]

# Below this, the round trip that maps a staging buffer costs more than `write_buffer`'s slow copy.
_DIRECT_UPLOAD_BYTES = MIB
_HOST_PAGE_WORDS = 1024
_CONSUMERS_AHEAD = 2


def _map(batch: Batch, staging: Span, mode: int) -> None:
    staging.buffer.allocation.mapped = True
    batch.device.map(staging.buffer.handle, mode, staging.words * WORD)


def upload(batch: Batch, read: RowReader, rows: range, row_words: int, target: Span) -> None:
    """Write `rows` to `target`, which no unsubmitted command may use. This can submit the batch."""
    if not rows or not row_words:
        return
    if len(rows) * row_words * WORD <= _DIRECT_UPLOAD_BYTES:
        words = np.ascontiguousarray(read(slice(rows.start, rows.stop)))
        with device_errors("receive data"):
            batch.device.handle.queue.write_buffer(target.buffer.handle, target.offset * WORD, words)
        return
    for piece in split(rows, batch.device.limits.staging_words // row_words):
        offset = target.offset + (piece.start - rows.start) * row_words
        batch.copy(_stage(batch, read, piece, row_words), target._replace(offset=offset))


def _stage(batch: Batch, read: RowReader, rows: range, row_words: int) -> Span:
    words = len(rows) * row_words
    staging = Span(batch.device.buffers.take(words, UPLOAD), 0, words)

    def fill(mapped: Array, some: slice) -> None:
        part = rows[some]
        converted = read(slice(part.start, part.stop))
        target = mapped[some.start * row_words :][: len(part) * row_words]
        target.view(converted.dtype).reshape(converted.shape)[...] = converted

    _map(batch, staging, wgpu.MapMode.WRITE)
    batch.submit()  # after the map, which would wait for it; the device now works while the host copies
    _consume(staging, lambda mapped: in_parallel(partial(fill, mapped), len(rows), words * WORD))
    return staging


class _MappedWords:
    """The base of arrays over mapped memory. They keep the buffer, for threads that outlive a failed call."""

    def __init__(self, staging: Span) -> None:
        self._staging = staging
        data = mapped_address(staging.buffer.handle, staging.words * WORD), False
        self.__array_interface__ = {"version": 3, "shape": (staging.words,), "typestr": "<u4", "data": data}


def _consume(staging: Span, consume: Consumer) -> None:
    """If `consume` fails the buffer stays mapped, as a traceback or another thread may hold the view."""
    consume(np.asarray(_MappedWords(staging)))
    with device_errors("unmap a buffer"):
        unmap(staging.buffer.handle)
    staging.buffer.allocation.mapped = False


class Downloads:
    """Reads spans back in order. The host consumes each one while the device works on the next."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._pending: tuple[Span, Consumer] | None = None

    def push(self, source: Span, consume: Consumer) -> None:
        """Submit the batch and read `source` after it; `consume` runs in the next `push` or `finish`."""
        staging = Span(self._batch.device.buffers.take(source.words, DOWNLOAD), 0, source.words)
        self._batch.copy(source, staging)
        arrived = self._map_pending()  # before the submission, which it could otherwise wait for
        self._batch.submit()
        if arrived:
            self._hand_over(*arrived)
        self._pending = staging, consume

    def finish(self) -> None:
        if arrived := self._map_pending():
            self._hand_over(*arrived)

    def _map_pending(self) -> tuple[Span, Consumer] | None:
        pending, self._pending = self._pending, None
        if pending:
            _map(self._batch, pending[0], wgpu.MapMode.READ)
        return pending

    def _hand_over(self, staging: Span, consume: Consumer) -> None:
        _consume(staging, consume)


class _OverlappedDownloads(Downloads):
    """Consumers run in the background, a few at a time, and may outlive a call that fails."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._running: deque[Job] = deque()

    def finish(self) -> None:
        super().finish()
        while self._running:
            self._running.popleft().finish()

    def _hand_over(self, staging: Span, consume: Consumer) -> None:
        self._running.append(in_background(partial(_consume, staging, consume)))
        if len(self._running) > _CONSUMERS_AHEAD:
            self._running.popleft().finish()


def downloads_into(batch: Batch, target: Array, *, fresh: bool) -> Downloads:
    """For consumers that each fill a part of `target`.

    If the call allocated it, it is `fresh`, and background threads may go on writing to it after a failure.
    """
    overlaps = fresh and target.nbytes > batch.device.limits.staging_words * WORD
    return _OverlappedDownloads(batch) if overlaps else Downloads(batch)


def download_into(batch: Batch, source: Span, *targets: Array) -> None:
    """Submit the batch, and deal the words of `source` out to contiguous arrays, in order."""
    parts = [target.reshape(-1).view(np.uint32) for target in targets]

    def deal(words: Array) -> None:
        for part in parts:
            part[:], words = words[: len(part)], words[len(part) :]

    downloads = Downloads(batch)
    downloads.push(source, deal)
    for part in parts:
        part[::_HOST_PAGE_WORDS] = 0  # take a fresh array's page faults while the device is still busy
    downloads.finish()


def download(batch: Batch, source: Span) -> Array:
    """Submit the batch, and return a copy of `source` as uint32."""
    words = np.empty(source.words, np.uint32)
    download_into(batch, source, words)
    return words
