"""Writing an index's records and reading them back: the host side of `store.wgsl` and `copy_rows.wgsl`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...inputs.chunk import LONG_TRAILER, Chunk
from ...metrics.formula import PLAIN
from ...runtime.host import Array, empty_on_host
from ...runtime.limits import ceil_div, split
from ...runtime.memory.buffers import Span
from ...runtime.memory.transfer import download
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS, Batch
from ...tiles.packing import prepare
from ..files.snapshots import Pieces
from .host_rows import lost_for_good
from .stored import StoredRows

_ROWS_PER_GROUP = 32
_SAMPLED_VALUES = 1 << 18


def write_rows(
    batch: Batch, stored: StoredRows, chunk: Chunk, rows: range, target: Span, peaks: Span | None
) -> None:
    """With `peaks`, encode some rows and write their largest magnitudes there. With None, copy them."""
    buffers = {**chunk.buffers, "stored": target.buffer}
    params = {**chunk.part(rows).params, "offset": target.offset, "stride": stored.stride}
    if peaks:
        writer = kernel("index/store", format=chunk.format, encoding=stored.codec.encoding)
        buffers["peaks"], params["first_peak"] = peaks.buffer, rows.start
    else:
        writer, params["words"] = kernel("index/copy_rows", format=chunk.format), chunk.stride
    batch.launch(
        writer,
        buffers,
        groups=ceil_div(len(rows), _ROWS_PER_GROUP),
        group_terms=_ROWS_PER_GROUP * stored.stride * VALUE_TERMS,
        params=params,
    )


def encoded_rows(stored: StoredRows, rows: Array) -> Pieces:
    """Give the rows with these ascending numbers as a file holds them."""
    empty = stored.codec.empty(stored.dim)
    return Pieces((len(rows), empty.shape[1]), empty.dtype, _runs(stored, rows))


def decoded_rows(stored: StoredRows, rows: Array) -> Array:
    """Give the rows with these ascending numbers as they were added, as nearly as the index can tell."""
    finest = stored.finest()
    vectors = empty_on_host((len(rows), stored.dim), finest.codec.dtype, "get fewer rows at a time")
    for places, encoded in _runs(finest, rows):
        decoded = finest.codec.decode(encoded, stored.dim)
        vectors[places] = finest.rotation.undone(decoded) if finest.rotation else decoded
    if finest.history:
        unrounded = finest.history.first_among(rows)
        vectors[: len(unrounded)] = unrounded
    return vectors


def used_axes(stored: StoredRows) -> Array:
    """Give the numbers of the axes that some quantized row refers to."""
    assert stored.rotation
    if len(stored.rotation.axes) == 1:
        return np.arange(1)
    is_used = np.zeros(len(stored.rotation.axes), bool)
    for _, encoded in _runs(stored, np.arange(stored.count)):
        is_used[stored.rotation.own_axes(encoded[:, -LONG_TRAILER:])] = True
    return np.flatnonzero(is_used)


def reaches(stored: StoredRows, magnitude: float) -> bool:
    """Tell whether some stored value is this large. The first rows nearly always settle it."""
    parts = split(range(stored.count), _SAMPLED_VALUES // stored.dim)
    return any(float(np.abs(decoded_rows(stored, np.asarray(part))).max()) >= magnitude for part in parts)


def _runs(stored: StoredRows, rows: Array) -> Iterator[tuple[slice, Array]]:
    """Read encoded rows from the host's copy, or from the device if there is none."""
    if stored.host:
        return stored.host.take(rows)
    if stored.storage.device.lost:
        raise lost_for_good()
    return _downloaded(stored, rows)


def _downloaded(stored: StoredRows, rows: Array) -> Iterator[tuple[slice, Array]]:
    batch, picked = Batch(stored.storage.device), stored.only(rows)
    limits, codec = batch.device.limits, stored.codec
    as_stored = codec.encoding.is_wide or codec.encoding.is_verbatim
    words = codec.encoding.words(stored.dim) if as_stored else stored.dim
    for part in picked.partition(limits).parts(limits.staging_words // max(words, stored.width)):
        chunk = picked.stage(batch, part)
        if as_stored:
            span = batch.scratch(len(part) * words)
            write_rows(batch, replace(stored, stride=words), chunk, range(len(part)), span, None)
        else:
            span = Span(prepare(batch, chunk, PLAIN, padded=False).buffer, 0, len(part) * words)
        values = download(batch, span).view(np.uint32 if codec.encoding.is_verbatim else codec.dtype)
        yield slice(part.start, part.stop), codec.encode(values.reshape(len(part), -1))
