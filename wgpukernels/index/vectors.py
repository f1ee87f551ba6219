"""A growing run of vectors on the device, in float32 or float16: the host side of `wgsl/store.wgsl`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs.rows import Rows, RowSource
from ..runtime.array import DeviceArray
from ..runtime.buffers import Span
from ..runtime.device import Device, check_process
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import kernel
from ..runtime.storage import Storage
from ..runtime.transfer import download, upload
from ..tiles.packing import prepare
from .host_rows import HostRows, lost_for_good
from .stored import StoredRows

_ROWS_PER_GROUP = 32


def no_vectors(device: Device, dim: int, stride: int, *, half: bool) -> StoredRows:
    host = HostRows.if_wanted(dim, half=half)
    return StoredRows(Storage(device, 0, stride), stride, dim, 0, Storage(device, 0, 2), half, host)


def emptied(stored: StoredRows) -> StoredRows:
    empty = no_vectors(stored.storage.device.working(), stored.dim, stored.stride, half=stored.half)
    return replace(empty, host=stored.host and stored.host.emptied())


def uploaded_again(stored: StoredRows, ids: Array) -> StoredRows:
    """Bring a lost device's rows to its successor."""
    if not stored.host:
        raise lost_for_good()
    uploaded = appended(replace(emptied(stored), host=None), stored.host, ids, lambda *_: None)
    return replace(uploaded, host=stored.host)


def appended(
    stored: StoredRows, source: RowSource, ids: Array, check: Callable[[range, Array], None]
) -> StoredRows:
    """Write rows after the stored ones, which stay as they are.

    `check` gets each part of the source with its rows' largest magnitudes, and may raise.
    """
    assert stored.ids
    batch, stride, count = Batch(stored.storage.device), stored.stride, stored.count + source.count
    storage = _with_room(batch, stored.storage, stored.count * stride, count * stride)
    id_storage = _with_room(batch, stored.ids, 2 * stored.count, 2 * count)
    batch.submit()
    limits, host = batch.device.limits, stored.host and stored.host.extended(source.count)
    for part in source.parts(limits, min(limits.chunk_words // stored.dim, limits.staging_words // 2)):
        first = stored.count + part.start
        with _copying(host, first, source, part):
            chunk = source.stage(batch, part)
        peaks = batch.scratch(len(part))
        batch.clear(peaks)
        for distance, span in storage.spans(range(first * stride, (first + len(part)) * stride)):
            rows = range(distance // stride, (distance + span.words) // stride)
            batch.launch(
                kernel("store", from_half=chunk.half, half=stored.half),
                reads=chunk.buffers,
                writes=[span.buffer, peaks.buffer],
                groups=ceil_div(len(rows), _ROWS_PER_GROUP),
                params={
                    **chunk.part(rows).params,
                    "offset": span.offset,
                    "stride": stride,
                    "first_peak": rows.start,
                },
            )
        id_words = batch.scratch(2 * len(part))
        upload(batch, ids.__getitem__, part, 2, id_words)
        id_storage.copy_from(batch, id_words, 2 * first)
        check(part, download(batch, peaks).view(np.float32))
        if host and isinstance(source, Rows) and isinstance(source.array, DeviceArray):
            host.download(first, source.array, part)
    return replace(stored, storage=storage, ids=id_storage, count=count, host=host)


def _copying(
    host: HostRows | None, first: int, source: RowSource, part: range
) -> AbstractContextManager[None]:
    """Copy rows that the host has already, while they go to the device."""
    if host and isinstance(source, StoredRows):
        rows = (
            np.arange(part.start, part.stop) if source.picks is None else source.picks[part.start : part.stop]
        )
        return host.filling(first, lambda some: gathered(source, rows[some], host.dtype), range(len(part)))
    if host and isinstance(source, Rows) and not source.resident:
        return host.filling(first, source.read, part)
    return nullcontext()


def _with_room(batch: Batch, storage: Storage, used: int, words: int) -> Storage:
    """Grow by half, so that many small additions copy little, but by no more than the last page holds."""
    if words <= storage.words:
        return storage
    roomy = min(storage.words * 3 // 2, round_up(words, storage.page_words))
    return storage.grown(batch, max(words, roomy), used)


def gathered(stored: StoredRows, rows: Array, dtype: type[np.floating[Any]] = np.float32) -> Array:
    """Give the rows with these ascending numbers: from the host's copy, if there is one."""
    check_process()  # a forked child has the host's copy, but not the threads that read it
    if stored.host:
        return stored.host.take(rows, dtype)
    if stored.storage.device.lost:
        raise lost_for_good()
    batch, picked = Batch(stored.storage.device), replace(stored, count=len(rows), picks=rows)
    vectors, limits = np.empty((len(rows), stored.dim), dtype), batch.device.limits
    for part in picked.parts(limits, limits.staging_words // stored.dim):
        chunk = prepare(batch, picked.stage(batch, part), "plain", padded=False)
        words = download(batch, Span(chunk.buffer, 0, len(part) * stored.dim))
        vectors[part.start : part.stop] = words.view(np.float32).reshape(len(part), stored.dim)
    return vectors
