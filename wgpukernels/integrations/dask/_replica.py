"""What runs on a worker: a shard's replica, the steps that change it, and the questions that it answers."""

import io
import pickle
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import wgpukernels as wk

from ._arrays import Array, counting_from
from ._settings import Index, Settings

Version = int | None  # None before the first step


class Replica:
    """A worker's copy of a shard, which changes in place and knows the last step that it took.

    Dask may copy it, put an older copy in its place, or run a task twice. None of that can spoil an answer,
    because each task names the version that it starts from and the one that it asks.
    """

    def __init__(self, version: Version = None, held: Any = None) -> None:
        self._lock = threading.Lock()
        self._version, self._held = version, held

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:  # an index is pickled here, or a step could come between it and its version
            return _unpickled, (self._version, pickle.dumps(self._held, pickle.HIGHEST_PROTOCOL))

    def advance(self, start: Version, steps: list[tuple[int, bytes]], afresh: bool, rows: Any) -> None:
        """Take some pickled steps, if this is at version `start`. Starting `afresh`, it holds only `rows`."""
        with self._lock:
            if self._version != start:
                return
            if afresh:
                self._version, self._held = None, rows
            for version, step in steps:
                self._version, self._held = version, pickle.loads(step)(self._held)

    def answer(self, version: int, question: Callable[[Index], Any] | None) -> tuple[Version, Any]:
        """Give the present version, and the answer to `question` if that is `version`."""
        with self._lock:
            if self._version != version or not question:
                return self._version, None
            index = self._held
        answer = question(index)  # without the lock, so that a worker's threads search at once
        with self._lock:
            # Only the task of an interrupted call can have changed it meanwhile.
            return self._version, answer


def _unpickled(version: Version, held: bytes) -> Replica:
    return Replica(version, pickle.loads(held))


# Steps. Each takes what a replica holds, and gives what it is to hold next. One that fails changes nothing.


def built(rows: Array | None, *, settings: Settings, held: range) -> Index:
    index = settings.empty_index()
    return (
        index
        if rows is None
        else added(index, rows=rows, serials=np.arange(held.start, held.stop), given=held)
    )


def added(index: Index, *, rows: Array, serials: Array, given: range) -> Index:
    with counting_from(x=given):
        index.add(rows, serials, progress=False)
    return index


def removed(index: Index, *, serials: Array) -> Index:
    index.remove(serials)
    return index


def truncated(index: Index, *, first_serial: int) -> Index:
    """Take out whatever rows a failed addition has left."""
    return removed(index, serials=(held := index.ids)[held >= first_serial])


def with_piece(earlier: tuple[bytes, ...] | None, *, piece: bytes) -> tuple[bytes, ...]:
    """Collect one more piece of an index file."""
    return (*(earlier or ()), piece)


def opened(pieces: tuple[bytes, ...] | None) -> Index:
    return wk.load_index(io.BytesIO(b"".join(pieces or ())))


# Questions


def hits(index: Index, *, queries: Array, asked: range, k: int, options: dict[str, Any]) -> wk.Neighbors:
    with counting_from(q=asked):
        return index.search(queries, k, progress=False, **options)


def index_file(index: Index) -> Array:
    index.save(file := io.BytesIO())
    return np.frombuffer(file.getbuffer(), np.uint8)


def checked_serials(index: Index, *, settings: Settings) -> Array:
    """Give the serials of a shard from a file, which must be of the sort that `settings` describe."""
    if not settings.describes(index):
        raise ValueError(f"it has a shard that does not fit its settings: {index!r}")
    return index.ids
