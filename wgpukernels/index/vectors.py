"""A growing run of vectors on the device, with its copies on the host."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from ..inputs.chunk import Chunk
from ..inputs.rows import Rows, RowSource
from ..metrics.formula import CODE_BYTES
from ..runtime.buffers import Span
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import WORD, Limits, round_up
from ..runtime.storage import Storage
from ..runtime.transfer import download, upload
from ..tiles.packing import RIGHT, pack
from .blocks import REFINING
from .codecs import Codecs
from .host_rows import HostRows, lost_for_good
from .rotation import Rotation
from .row_access import encoded_rows, write_rows
from .stored import StoredRows

_SHARED_PART_WORDS = 1 << 21
# A table that must grow gets room for one more row in this many.
USED_PER_SPARE = 8


def no_vectors(device: Device, dim: int, stride: int, codecs: Codecs, *, by_direction: bool) -> StoredRows:
    codec, finer = codecs.stored, codecs.finer and HostRows(dim, codecs.finer, REFINING)
    width, axis = codec.encoding.width(dim), np.zeros(dim, np.float32)
    rotation = Rotation(axis, width, by_direction) if codec.quantizes else None
    records, ids = _no_records(device, stride)
    return StoredRows(records, stride, dim, 0, ids, codec, HostRows.if_wanted(dim, codec), finer, rotation)


def _no_records(device: Device, stride: int) -> tuple[Storage, Storage]:
    """Give room for records and for ids. `appended` waits for its writes, which leave earlier rows alone."""
    return Storage(device, 0, stride, of_index=True, grows=True), Storage(device, 0, 2, of_index=True)


def emptied(stored: StoredRows) -> StoredRows:
    records, ids = _no_records(stored.storage.device.working(), stored.stride)
    host, finer = (copy and copy.emptied() for copy in (stored.host, stored.finer))
    return replace(stored, storage=records, ids=ids, count=0, host=host, finer=finer)


def uploaded_again(stored: StoredRows, ids: Array) -> StoredRows:
    """Bring a lost device's rows to its successor."""
    if not stored.host:
        raise lost_for_good()
    rows = appended(replace(emptied(stored), host=None, finer=None), stored.host, ids)
    return replace(rows, host=stored.host, finer=stored.finer)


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
        chunk, peaks = given, None
        encodes = not (isinstance(source, StoredRows) or stored.codec.encoding.is_verbatim)
        if encodes:
            peaks = batch.scratch(len(part))
        elif stored.rotation and not given.encoding.is_verbatim:
            chunk, peaks = _quantized(batch, stored, given)
        for start, span in storage.spans(range(first * stride, (first + len(part)) * stride)):
            rows = range(start // stride, (start + span.words) // stride)
            write_rows(batch, stored, chunk, rows, span, peaks if encodes else None)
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
    """With no bus to keep busy, a large working copy would only take the host's memory."""
    words = min(limits.chunk_words, _SHARED_PART_WORDS) if limits.shares_host_memory else limits.chunk_words
    row_words = stored.rotation.row_words if stored.rotation else stored.dim
    return min(words // row_words, limits.staging_words // 2)


def _quantized(batch: Batch, stored: StoredRows, chunk: Chunk) -> tuple[Chunk, Span]:
    """Give float32 rows as codes, with their largest magnitudes."""
    assert stored.rotation
    (rotated, peaks), encoding = stored.rotation.apply(batch, chunk), stored.codec.encoding
    form, words = CODE_BYTES._replace(per_word=encoding.per_word), encoding.words(stored.dim)
    codes = pack(batch, rotated, form, panel=1, depth=words, side=RIGHT).values
    return Chunk(codes, 0, words, chunk.rows, rotated.dim, encoding), peaks


def _host_has(source: RowSource, copy: HostRows) -> bool:
    """Tell whether the host can encode these rows for a copy. If not, they come back from the device."""
    if not isinstance(source, Rows):
        return True
    return not source.resident and source.encoding.is_verbatim == copy.codec.encoding.is_verbatim


def _copying(
    copy: HostRows | None, first: int, source: RowSource, part: range
) -> AbstractContextManager[None]:
    """Copy rows that the host has already, while they go to the device."""
    if copy and isinstance(source, StoredRows):
        rows = (
            np.arange(part.start, part.stop) if source.picks is None else source.picks[part.start : part.stop]
        )
        origin = source.finest() if copy.purpose is REFINING else source
        return copy.filling(first, lambda some: encoded_rows(origin, rows[some]).whole(), len(part))
    if copy and isinstance(source, Rows) and _host_has(source, copy):

        def read(some: slice) -> Array:
            return copy.codec.encode(source.read(slice(part.start + some.start, part.start + some.stop)))

        return copy.filling(first, read, len(part))
    return nullcontext()


def _with_room(batch: Batch, storage: Storage, used: int, words: int) -> Storage:
    """Grow by a share, so that many small additions copy little, but by no more than the last page holds."""
    if words <= storage.words:
        return storage
    roomy = min(storage.words + storage.words // USED_PER_SPARE, round_up(words, storage.page_words))
    if budget := batch.device.limits.memory_bytes:  # and by little when memory is short
        roomy = min(roomy, words + (budget - batch.device.buffers.used_bytes) // WORD // 8)
    return storage.grown(batch, max(words, roomy), used)
