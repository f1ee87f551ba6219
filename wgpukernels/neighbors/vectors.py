"""A growing run of vectors on the device, in float32 or float16: the host side of `wgsl/store.wgsl`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..distance.packing import prepare
from ..rows import RowSource
from ..runtime.buffers import Span
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up
from ..runtime.shaders import kernel
from ..runtime.storage import Storage
from ..runtime.transfer import download, upload
from .stored import StoredRows

_ROWS_PER_GROUP = 32


def no_vectors(device: Device, dim: int, stride: int, *, half: bool) -> StoredRows:
    return StoredRows(Storage(device, 0, stride), stride, dim, 0, Storage(device, 0, 2), half)


def emptied(stored: StoredRows) -> StoredRows:
    return no_vectors(stored.storage.device, stored.dim, stored.stride, half=stored.half)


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
    limits = batch.device.limits
    for part in source.parts(limits, min(limits.chunk_words // stored.dim, limits.staging_words // 2)):
        chunk, first = source.stage(batch, part), stored.count + part.start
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
    return replace(stored, storage=storage, ids=id_storage, count=count)


def _with_room(batch: Batch, storage: Storage, used: int, words: int) -> Storage:
    """Grow by half, so that many small additions copy little, but by no more than the last page holds."""
    if words <= storage.words:
        return storage
    roomy = min(storage.words * 3 // 2, round_up(words, storage.page_words))
    return storage.grown(batch, max(words, roomy), used)


def gathered(stored: StoredRows, rows: Array, dtype: type[np.floating[Any]] = np.float32) -> Array:
    """Download the rows with these ascending numbers."""
    batch, picked = Batch(stored.storage.device), replace(stored, count=len(rows), picks=rows)
    vectors, limits = np.empty((len(rows), stored.dim), dtype), batch.device.limits
    for part in picked.parts(limits, limits.staging_words // stored.dim):
        chunk = prepare(batch, picked.stage(batch, part), "plain", padded=False)
        words = download(batch, Span(chunk.buffer, 0, len(part) * stored.dim))
        vectors[part.start : part.stop] = words.view(np.float32).reshape(len(part), stored.dim)
    return vectors
