"""Moving words between host and device.

A kernel's buffer is mapped directly where the device allows that. Otherwise a staging buffer carries them.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ..backend.library import webgpu
from ..background import Job
from ..host import Array, copy_in_parallel, in_background, in_parallel
from ..limits import WORD, split
from ..submit.launcher import Batch
from ..submit.queue import Receipt
from .buffers import SMALL_TRANSFER_BYTES, UPLOAD, Buffer, Span

# Gives the words to upload for a slice of rows. Several threads may call it at once.
RowReader = Callable[[slice], Array]
# Like a `RowReader`, but it writes the words into the array that it is given, a row for each row of the
# slice.
RowWriter = Callable[[slice, Array], None]
# Takes downloaded words, and must not keep them: they are a view of mapped memory.
Consumer = Callable[[Array], object]

_HOST_PAGE_WORDS = 1024
_CONSUMERS_AHEAD = 2


def upload(batch: Batch, read: RowReader, rows: range, row_words: int, target: Span) -> None:
    """Write `rows` to `target`, which no unsubmitted command may use. This can submit the batch."""
    words = len(rows) * row_words
    if not words:
        return
    pieces = split(rows, batch.device.limits.staging_words // row_words)
    if target.buffer.allocation.usage & webgpu.BufferUsage.MAP_WRITE:
        _fill(batch, read, pieces, row_words, target._replace(words=words))
    elif words * WORD <= SMALL_TRANSFER_BYTES:
        batch.write(target, np.ascontiguousarray(read(slice(rows.start, rows.stop))))
    else:
        for piece in pieces:
            staging = Span(
                batch.device.buffers.take(len(piece) * row_words, UPLOAD), 0, len(piece) * row_words
            )
            _fill(batch, read, [piece], row_words, staging)
            batch.copy(
                staging, target._replace(offset=target.offset + (piece.start - rows.start) * row_words)
            )


def upload_numbers(batch: Batch, numbers: Array) -> Buffer:
    """Give a buffer with these whole numbers as words. A short table costs no submission of its own."""
    target = batch.upload_target(len(numbers))
    upload(batch, lambda some: numbers[some].astype(np.uint32, copy=False), range(len(numbers)), 1, target)
    return target.buffer


def _fill(batch: Batch, read: RowReader, pieces: list[range], row_words: int, target: Span) -> None:
    """Map `target`, and write the rows into it on several threads.

    If this fails the buffer stays mapped, as a traceback or another thread may still hold a view of it.
    """
    mapped = batch.device.mapper.map(*target)

    def write(piece: range, some: slice) -> None:
        part = piece[some]
        converted = read(slice(part.start, part.stop))
        words = mapped[(part.start - pieces[0].start) * row_words :][: len(part) * row_words]
        words.view(converted.dtype).reshape(converted.shape)[...] = converted

    # Submit now, so that the device works while the host copies. Any earlier, and the map would wait for it.
    batch.submit()
    for piece in pieces:
        in_parallel(partial(write, piece), len(piece), len(piece) * row_words * WORD)
    batch.device.mapper.unmap(target.buffer)


class BackgroundUpload:
    """An upload that other threads carry out, while the caller gives the device more work.

    They write straight into a mapped buffer, which stays mapped if the call fails meanwhile.
    """

    def __init__(self, batch: Batch, write: RowWriter, rows: int, row_words: int) -> None:
        self._batch, words = batch, rows * row_words
        self._target = self._mapped = batch.upload_target(words)
        self._job: Job | None = None
        if words * WORD <= SMALL_TRANSFER_BYTES:
            write(slice(0, rows), written := np.empty((rows, row_words), np.uint32))
            batch.write(self._target, written)
            return
        if not self._target.buffer.allocation.usage & webgpu.BufferUsage.MAP_WRITE:
            self._mapped = Span(batch.device.buffers.take(words, UPLOAD), 0, words)
        view = batch.device.mapper.map(*self._mapped).reshape(rows, row_words)
        self._job = in_background(
            lambda: in_parallel(lambda some: write(some, view[some]), rows, view.nbytes)
        )

    def finish(self) -> Span:
        """Wait for the rows, and give the span that the batch's next commands find them in."""
        if self._job:
            self._job.finish()
            self._batch.device.mapper.unmap(self._mapped.buffer)
            if self._mapped is not self._target:
                self._batch.copy(self._mapped, self._target)
        return self._target


class Downloads:
    """Reads spans back in order. The host consumes each one while the device works on the next.

    If the consumers fill a large result that the call allocated itself, give its size as `fresh_bytes`. They
    then run in the background. That would be unsafe for a user's array, as they can outlive a failed call.
    """

    def __init__(self, batch: Batch, fresh_bytes: int = 0) -> None:
        self._batch, self._overlaps = batch, fresh_bytes > batch.device.limits.staging_words * WORD
        self._pending: tuple[Receipt, Span | None, Consumer] | None = None
        self._running: deque[Job] = deque()

    def push(self, source: Span, consume: Consumer) -> None:
        """Submit the batch and read `source`, which must stay as it is until the next `push` or `finish`."""
        mappable = source.buffer.allocation.usage & webgpu.BufferUsage.MAP_READ
        in_place = source if mappable and source.words * WORD > SMALL_TRANSFER_BYTES else None
        # Wait for the previous download first, or that wait could include the new submission.
        hand_over = self._await_pending()
        receipt = self._batch.request() if in_place else self._batch.request(source)
        hand_over()
        self._pending = receipt, in_place, consume

    def finish(self) -> None:
        self._await_pending()()
        while self._running:
            self._running.popleft().finish()

    def _await_pending(self) -> Callable[[], None]:
        pending, self._pending = self._pending, None
        if not pending:
            return lambda: None
        (receipt, in_place, consume), device = pending, self._batch.device
        if in_place:
            device.queue.collect(receipt)
            return partial(device.queue.lend, in_place, self._batch.epoch, consume)
        words = device.queue.receive(receipt)

        def consume_and_unmap() -> None:
            consume(words)  # if it fails the buffer stays mapped, as a traceback may hold the view
            device.mapper.unmap(receipt.staging.buffer)

        return partial(self._start, consume_and_unmap) if self._overlaps else consume_and_unmap

    def _start(self, job: Callable[[], None]) -> None:
        self._running.append(in_background(job))
        if len(self._running) > _CONSUMERS_AHEAD:
            self._running.popleft().finish()


def download_into(batch: Batch, source: Span, *targets: Array) -> None:
    """Submit the batch, and download `source` into contiguous arrays, filling one after another."""
    parts = [target.reshape(-1).view(np.uint32) for target in targets]

    def deal(words: Array) -> None:
        for part in parts:
            copy_in_parallel(part, words[: len(part)])
            words = words[len(part) :]

    downloads = Downloads(batch)
    downloads.push(source, deal)
    for part in parts:
        _take_page_faults(part)  # while the device is still busy
    downloads.finish()


def _take_page_faults(words: Array) -> None:
    in_parallel(lambda some: words[some][::_HOST_PAGE_WORDS].fill(0), len(words), words.nbytes)


def download(batch: Batch, source: Span) -> Array:
    """Submit the batch, and return a copy of `source` as uint32."""
    words = np.empty(source.words, np.uint32)
    download_into(batch, source, words)
    return words
