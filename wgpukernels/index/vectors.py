"""A growing run of vectors on the device: the host side of `wgsl/index/`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows, RowSource
from ..metrics.formula import PLAIN
from ..runtime.buffers import Span
from ..runtime.device import Device, check_process
from ..runtime.host import Array
from ..runtime.launcher import VALUE_TERMS, Batch
from ..runtime.limits import WORD, ceil_div, round_up
from ..runtime.shaders import kernel
from ..runtime.storage import Storage
from ..runtime.transfer import download, upload
from ..tiles.packing import prepare
from .codecs import Codec
from .host_rows import HostRows, lost_for_good
from .stored import StoredRows

_ROWS_PER_GROUP = 32
_SHARED_PART_WORDS = 1 << 21


def no_vectors(device: Device, dim: int, stride: int, codec: Codec) -> StoredRows:
    host = HostRows.if_wanted(dim, codec)
    # `appended` waits for its writes, which leave the rows so far alone.
    records, ids = Storage(device, 0, stride, of_index=True, grows=True), Storage(device, 0, 2, of_index=True)
    return StoredRows(records, stride, dim, 0, ids, codec, host)


def emptied(stored: StoredRows) -> StoredRows:
    empty = no_vectors(stored.storage.device.working(), stored.dim, stored.stride, stored.codec)
    return replace(empty, host=stored.host and stored.host.emptied())


def uploaded_again(stored: StoredRows, ids: Array) -> StoredRows:
    """Bring a lost device's rows to its successor."""
    if not stored.host:
        raise lost_for_good()
    return replace(appended(replace(emptied(stored), host=None), stored.host, ids), host=stored.host)


def appended(
    stored: StoredRows,
    source: RowSource,
    ids: Array,
    check: Callable[[range, Array], None] | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> StoredRows:
    """Append `source`, leaving `stored` as it is. A source that is `StoredRows` is copied word for word.

    `check` gets each part of any other source with its rows' largest magnitudes, and may raise.
    """
    assert stored.ids
    batch, stride, count = Batch(stored.storage.device), stored.stride, stored.count + source.count
    storage = _with_room(batch, stored.storage, stored.count * stride, count * stride)
    id_storage = _with_room(batch, stored.ids, 2 * stored.count, 2 * count)
    batch.submit()
    limits = batch.device.limits
    host = stored.host and stored.host.extended(source.count, limits)
    # With no bus to keep busy, a large working copy would only take the host's memory.
    part_words = (
        min(limits.chunk_words, _SHARED_PART_WORDS) if limits.shares_host_memory else limits.chunk_words
    )
    for part in source.partition(limits).parts(min(part_words // stored.dim, limits.staging_words // 2)):
        first = stored.count + part.start
        with _copying(host, first, source, part):
            chunk = source.stage(batch, part)
        peaks = None if isinstance(source, StoredRows) else batch.scratch(len(part))
        for relative_start, span in storage.spans(range(first * stride, (first + len(part)) * stride)):
            _write(
                batch,
                stored,
                chunk,
                range(relative_start // stride, (relative_start + span.words) // stride),
                span,
                peaks,
            )
        id_words = batch.upload_target(2 * len(part))
        upload(batch, ids.__getitem__, part, 2, id_words)
        id_storage.copy_from(batch, id_words, 2 * first)
        if check and peaks:
            check(part, download(batch, peaks).view(np.float32))
        else:  # so that a failure shows before the index changes
            batch.finish()
        if host and isinstance(source, Rows) and source.resident:
            host.download(batch, first, chunk)
        advance(len(part))
    return replace(stored, storage=storage, ids=id_storage, count=count, host=host)


def _write(
    batch: Batch, stored: StoredRows, chunk: Chunk, rows: range, target: Span, peaks: Span | None
) -> None:
    """With `peaks`, encode some rows and write their largest magnitudes there. With None, copy them."""
    encoding, buffers = stored.codec.encoding, {**chunk.buffers, "stored": target.buffer}
    params = {**chunk.part(rows).params, "offset": target.offset, "stride": stored.stride}
    if peaks:
        writer = kernel("index/store", format=chunk.format, encoding=encoding)
        buffers["peaks"] = peaks.buffer
        params |= {"first_peak": rows.start, "scale_word": encoding.scale_word(stored.dim)}
    else:
        writer = kernel("index/copy_rows", format=chunk.format)
    batch.launch(
        writer,
        buffers,
        groups=ceil_div(len(rows), _ROWS_PER_GROUP),
        group_terms=_ROWS_PER_GROUP * stored.stride * VALUE_TERMS,
        params=params,
    )


def _copying(
    host: HostRows | None, first: int, source: RowSource, part: range
) -> AbstractContextManager[None]:
    """Copy rows that the host has already, while they go to the device."""
    if host and isinstance(source, StoredRows):
        rows = (
            np.arange(part.start, part.stop) if source.picks is None else source.picks[part.start : part.stop]
        )
        return host.filling(first, lambda some: encoded_rows(source, rows[some]), len(part))
    if host and isinstance(source, Rows) and not source.resident:

        def read(some: slice) -> Array:
            return host.codec.encode(source.read(slice(part.start + some.start, part.start + some.stop)))

        return host.filling(first, read, len(part))
    return nullcontext()


def _with_room(batch: Batch, storage: Storage, used: int, words: int) -> Storage:
    """Grow by half, so that many small additions copy little, but by no more than the last page holds."""
    if words <= storage.words:
        return storage
    roomy = min(storage.words * 3 // 2, round_up(words, storage.page_words))
    if budget := batch.device.limits.memory_bytes:  # and by little when memory is short
        roomy = min(roomy, words + (budget - batch.device.buffers.used_bytes) // WORD // 8)
    return storage.grown(batch, max(words, roomy), used)


def encoded_rows(stored: StoredRows, rows: Array) -> Array:
    """Give the rows with these ascending numbers as a file holds them."""
    empty = stored.codec.empty(stored.dim)
    vectors = np.empty((len(rows), empty.shape[1]), empty.dtype)
    for places, encoded in _pieces(stored, rows):
        vectors[places] = encoded
    return vectors


def decoded_rows(stored: StoredRows, rows: Array) -> Array:
    """Give the rows with these ascending numbers as the codec decodes them."""
    vectors = np.empty((len(rows), stored.dim), stored.codec.dtype)
    for places, encoded in _pieces(stored, rows):
        vectors[places] = stored.codec.decode(encoded, stored.dim)
    return vectors


def _pieces(stored: StoredRows, rows: Array) -> Iterator[tuple[slice, Array]]:
    """Read encoded rows from the host's copy, or from the device if there is none."""
    check_process()  # a forked child has the host's copy, but not the threads that read it
    if stored.host:
        yield from stored.host.take(rows)
        return
    if stored.storage.device.lost:
        raise lost_for_good()
    batch, picked = Batch(stored.storage.device), replace(stored, count=len(rows), picks=rows)
    limits = batch.device.limits
    words = stored.dim * np.dtype(stored.codec.dtype).itemsize // WORD
    for part in picked.partition(limits).parts(limits.staging_words // words):
        chunk = picked.stage(batch, part)
        if stored.codec.encoding.is_wide:
            span = batch.scratch(len(part) * words)
            _write(batch, replace(stored, stride=words), chunk, range(len(part)), span, None)
        else:
            span = Span(prepare(batch, chunk, PLAIN, padded=False).buffer, 0, len(part) * words)
        values = download(batch, span).view(stored.codec.dtype)
        yield slice(part.start, part.stop), stored.codec.encode(values.reshape(len(part), stored.dim))
