"""Moving words between host and device through kept staging buffers."""

import math
from collections.abc import Callable

import numpy as np

from .buffers import DOWNLOAD, UPLOAD, Buffer, Span
from .errors import device_errors
from .host import Array, in_parallel
from .launcher import Batch
from .limits import MIB, WORD, split

# Gives the words to upload for a slice of rows. Several threads may call it at once.
RowReader = Callable[[slice], Array]
# Takes downloaded words, and must not keep them: they are a view of mapped memory.
Consumer = Callable[[Array], object]

# Below this, the round trip that maps a staging buffer costs more than `write_buffer`'s slow copy.
_DIRECT_UPLOAD_BYTES = MIB
_HOST_PAGE_WORDS = 1024


def _map(batch: Batch, buffer: Buffer, mode: str, words: int) -> None:
    batch.device.map(buffer.handle, mode, words * WORD)


def _unmap(buffer: Buffer) -> None:
    with device_errors("unmap a buffer"):
        buffer.handle.unmap()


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
    staging = batch.device.buffers.take(words, UPLOAD)
    unit = 2 // math.gcd(row_words, 2)  # a mapped range starts at a multiple of 8 bytes

    def fill(units: slice) -> None:
        part = rows[units.start * unit : units.stop * unit]
        converted = np.ascontiguousarray(read(slice(part.start, part.stop)))
        staging.handle.write_mapped(converted, units.start * unit * row_words * WORD)

    # The copy itself holds the GIL, so threads help only if rows must be converted first.
    sample = read(slice(rows.start, min(rows.start + 2, rows.stop))).flags
    converted_bytes = words * WORD if sample.owndata or not sample.c_contiguous else 0
    _map(batch, staging, "WRITE", words)
    try:
        # A map waits for everything submitted, so only now can the device work while the host copies.
        batch.submit()
        in_parallel(fill, len(rows[::unit]), converted_bytes)
    finally:
        _unmap(staging)
    return Span(staging, 0, words)


class Downloads:
    """Reads spans back in order. The host consumes each one while the device works on the next."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._pending: tuple[Span, Consumer] | None = None

    def push(self, source: Span, consume: Consumer) -> None:
        """Submit the batch and read `source` after it; `consume` runs in the next `push` or `finish`."""
        staging = Span(self._batch.device.buffers.take(source.words, DOWNLOAD), 0, source.words)
        self._batch.copy(source, staging)
        self._consume_pending(meanwhile=self._batch.submit)
        self._pending = staging, consume

    def finish(self) -> None:
        self._consume_pending(meanwhile=lambda: None)

    def _consume_pending(self, meanwhile: Callable[[], None]) -> None:
        pending, self._pending = self._pending, None
        if pending is None:
            meanwhile()
            return
        (staging, _, words), consume = pending
        # A map waits for everything submitted, so it comes before the next submission. Plain "READ"
        # would make a hidden submission of its own, which holds Ctrl-C until the kernel ends.
        _map(self._batch, staging, "READ_NOSYNC", words)
        try:
            meanwhile()
            consume(np.frombuffer(staging.handle.read_mapped(copy=False), np.uint32))
        except BaseException as error:
            # Its traceback refers to the view, which a debugger may read: leave that mapped.
            error.__dict__["_mapped_buffer"] = staging
            raise
        _unmap(staging)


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
