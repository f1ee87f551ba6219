"""Changing an index's rows: appending, compacting, and moving them to and from the device."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from ...inputs.chunk import Encoding
from ...inputs.rows import Rows, RowSource
from ...metrics.spec import MetricSpec
from ...runtime.device import Device
from ...runtime.host import Array
from ...runtime.limits import MAX_DIM, WORD, Limits, round_up
from ...runtime.memory.storage import Absent, Storage
from ...runtime.memory.transfer import download, upload
from ...runtime.submit.launcher import Batch
from ..codecs.base import Codec, Codecs, write_records
from .host_rows import HostRows, lost_for_good
from .row_access import encoded_rows, encoded_runs
from .slabs import HOST_COPY, REFINING
from .stored import StoredRows

_SHARED_PART_WORDS = 1 << 21
# A table that must grow gets room for one more row in this many.
USED_PER_SPARE = 8


def no_vectors(
    device: Device | None, dim: int, metric: MetricSpec, codecs: Codecs, stride_of: Callable[[Encoding], int]
) -> StoredRows:
    """Give the rows of a new, empty index. It takes no device memory yet."""
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"vectors must have 1 to {MAX_DIM:,} values, which is the limit, got {dim:,}")
    codec = codecs.stored.untrained(dim, by_direction=metric.by_direction)
    nothing, keeps_host = Absent(device, 0), os.environ.get(HOST_COPY) != "0"
    rows = StoredRows(
        nothing, stride_of(codec.encoding), dim, 0, nothing, codec, stride_of, codecs.is_named, keeps_host
    )
    rows.host = HostRows(dim, codec)
    rows.finer = HostRows(dim, codecs.finer, REFINING) if codecs.finer else None
    return rows


def emptied(stored: StoredRows, codec: Codec | None = None, room: int = 0) -> StoredRows:
    """Give an empty twin of `stored`, with `room` for rows on the device, perhaps in another codec."""
    device, codec = stored.storage.device.working(), codec or stored.codec
    if stored.dim > device.max_dim:
        raise ValueError(f"dim is {stored.dim:,}, and the limit is {device.max_dim:,}")
    stride = stored.stride_of(codec.encoding)
    # These pages can survive dropped work: `appended` waits for its writes, and spares earlier rows.
    records = Storage(device, room * stride, stride, of_index=True, grows=True)
    ids = Storage(device, 2 * room, 2, of_index=True)
    host = HostRows(stored.dim, codec) if stored.keeps_host else None
    finer = stored.finer and stored.finer.emptied()
    return replace(
        stored, storage=records, stride=stride, ids=ids, count=0, room=0, codec=codec, host=host, finer=finer
    )


def on_host(stored: StoredRows, device: Device | None, host: HostRows) -> StoredRows:
    """Give the rows of `host`, which are to go to `device` when they are needed."""
    records, ids = (Absent(device, host.count * words) for words in (stored.stride, 2))
    return replace(stored, storage=records, ids=ids, count=host.count, host=host)


def offloaded(stored: StoredRows) -> StoredRows:
    """Give the same rows with no memory on the device."""
    host = stored.host or _copied(stored, HostRows(stored.dim, stored.codec), np.arange(stored.count))
    return on_host(stored, stored.storage.device, host)


def uploaded(stored: StoredRows, ids: Array) -> StoredRows:
    """Bring rows that only the host has to the device, or to its successor if it is lost."""
    if not stored.host:
        raise lost_for_good()
    start = replace(emptied(stored, room=stored.count + stored.room), host=None, finer=None)
    host = stored.host.placed_for(start.storage.device.limits) if stored.keeps_host else None
    return replace(appended(start, stored.host, ids), host=host, finer=stored.finer)


def only_rows(stored: StoredRows, numbers: Array, ids: Array, advance: Callable[[int], object]) -> StoredRows:
    """Give a copy, on the device, of the rows with these ascending numbers. They may be on the host alone."""
    if stored.storage.is_intact or not stored.host:
        copy = appended(emptied(stored), stored.only(numbers), ids, advance=advance)
    else:
        finer = stored.finer and _copied(stored.finest(), stored.finer, numbers)
        copy = on_host(stored, stored.storage.device, _copied(stored, stored.host, numbers))
        copy = uploaded(replace(copy, finer=finer), ids)
        advance(len(numbers))
    copy.codec = stored.codec.compacted(copy, numbers)
    return copy


def _copied(stored: StoredRows, like: HostRows, numbers: Array) -> HostRows:
    return like.filled_from(encoded_runs(stored, numbers), len(numbers), stored.storage.device.limits)


def appended(
    stored: StoredRows,
    source: RowSource,
    ids: Array,
    check: Callable[[range, Array], None] | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> StoredRows:
    """Append `source`, leaving `stored` as it is. Rows that are encoded already are copied word for word.

    `check` gets each part of any other source with its rows' largest magnitudes, and may raise.
    """
    assert stored.ids
    batch, stride, count = Batch(stored.storage.device), stored.stride, stored.count + source.count
    storage = _with_room(batch, stored.storage, stored.count * stride, count * stride)
    id_storage = _with_room(batch, stored.ids, 2 * stored.count, 2 * count)
    batch.submit()
    limits = batch.device.limits
    host, finer = (copy and copy.extended(source.count, limits) for copy in (stored.host, stored.finer))
    for part in source.partition(limits).parts(_most_appended(limits, stored)):
        first = stored.count + part.start
        with _copying(host, first, source, part), _copying(finer, first, source, part):
            given = source.stage(batch, part)
        targets = storage.spans(range(first * stride, (first + len(part)) * stride))
        if isinstance(source, StoredRows):
            write_records(batch, given, targets, stride)
            chunk, peaks = given, None
        else:
            chunk, peaks = stored.codec.store(batch, given, targets, stride)
        id_words = batch.upload_target(2 * len(part))
        upload(batch, ids.__getitem__, part, 2, id_words)
        id_storage.copy_from(batch, id_words, 2 * first)
        if check and peaks:
            check(part, download(batch, peaks).view(np.float32))
        else:  # so that a failure shows before the index changes
            batch.finish()
        for copy, made_from in ((host, chunk), (finer, given)):
            if copy and not _host_has(source, copy):
                copy.download(batch, first, made_from)
        advance(len(part))
    return replace(stored, storage=storage, ids=id_storage, count=count, host=host, finer=finer)


def _most_appended(limits: Limits, stored: StoredRows) -> int:
    """Give the rows to add at a time. Where the GPU shares the host's memory, more gain no speed."""
    words = min(limits.chunk_words, _SHARED_PART_WORDS) if limits.shares_host_memory else limits.chunk_words
    return min(words // stored.codec.working_words(stored.dim), limits.staging_words // 2)


def _host_has(source: RowSource, copy: HostRows) -> bool:
    """Tell whether the host can encode these rows for a copy. If not, they come back from the device."""
    if not isinstance(source, Rows):
        return isinstance(source, StoredRows)
    return not source.resident and copy.codec.ENCODES_ON_HOST


def _copying(
    copy: HostRows | None, first: int, source: RowSource, part: range
) -> AbstractContextManager[None]:
    """Copy rows that the host has already, while they go to the device."""
    if copy and isinstance(source, StoredRows):
        rows = np.arange(part.start, part.stop)
        rows = rows if source.picks is None else source.picks[rows]
        origin = source.finest() if copy.purpose is REFINING else source
        return copy.filling(first, lambda some: encoded_rows(origin, rows[some]).whole(), len(part))
    if copy and isinstance(source, Rows) and _host_has(source, copy):

        def read(some: slice) -> Array:
            return copy.codec.encode(source.read(slice(part.start + some.start, part.start + some.stop)))

        return copy.filling(first, read, len(part))
    return nullcontext()


def _with_room(batch: Batch, storage: Storage, used: int, words: int) -> Storage:
    """Give a storage of at least `words`. It gains spare room, so that small additions copy little."""
    if words <= storage.words:
        return storage
    roomy = min(storage.words + storage.words // USED_PER_SPARE, round_up(words, storage.page_words))
    if budget := batch.device.limits.memory_bytes:  # spare little when memory is short
        roomy = min(roomy, words + (budget - batch.device.buffers.used_bytes) // WORD // 8)
    return storage.grown(batch, max(words, roomy), used)
