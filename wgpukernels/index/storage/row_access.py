"""Reading an index's rows back, from the host's copy or from the device."""

from collections.abc import Iterator

import numpy as np

from ...runtime.host import Array, empty_on_host
from ...runtime.limits import split
from ...runtime.memory.transfer import download
from ...runtime.submit.launcher import Batch
from ..files.snapshots import Pieces
from .host_rows import lost_for_good
from .stored import StoredRows

_SAMPLED_VALUES = 1 << 18


def encoded_rows(stored: StoredRows, rows: Array) -> Pieces:
    """Give the rows with these ascending numbers as a file holds them."""
    empty = stored.codec.empty(stored.dim)
    return Pieces((len(rows), empty.shape[1]), empty.dtype, encoded_runs(stored, rows))


def decoded_rows(stored: StoredRows, rows: Array) -> Array:
    """Give the rows with these ascending numbers as they were added, as nearly as the index can tell."""
    finest = stored.finest()
    vectors = empty_on_host((len(rows), stored.dim), finest.codec.dtype, "get fewer rows at a time")
    for places, encoded in encoded_runs(finest, rows):
        vectors[places] = finest.codec.decode(encoded, stored.dim)
    finest.codec.correct(vectors, rows)
    return vectors


def reaches(stored: StoredRows, magnitude: float) -> bool:
    """Tell whether some stored value is this large. The first rows nearly always settle it."""
    parts = split(range(stored.count), _SAMPLED_VALUES // stored.dim)
    return any(float(np.abs(decoded_rows(stored, np.asarray(part))).max()) >= magnitude for part in parts)


def encoded_runs(stored: StoredRows, rows: Array) -> Iterator[tuple[slice, Array]]:
    """Give the encoded rows with these ascending numbers in runs, each with its place among them."""
    if stored.host:
        return stored.host.take(rows)
    if stored.storage.device.lost:
        raise lost_for_good()
    return _downloaded(stored, rows)


def _downloaded(stored: StoredRows, rows: Array) -> Iterator[tuple[slice, Array]]:
    batch, picked = Batch(stored.storage.device), stored.only(rows)
    limits, codec = batch.device.limits, stored.codec
    most = limits.staging_words // max(codec.encoding.words(stored.dim), stored.width)
    for part in picked.partition(limits).parts(most):
        words = download(batch, codec.fetch(batch, picked.stage(batch, part), stored.dim))
        yield slice(part.start, part.stop), codec.from_words(words.reshape(len(part), -1))
