"""`load_index`."""

import os

from .hnsw.index import HNSWIndex
from .neighbors.files import Path, Saved, read_snapshot
from .neighbors.flat import FlatIndex

_CLASSES: dict[str, type[FlatIndex | HNSWIndex]] = {each._KIND: each for each in (FlatIndex, HNSWIndex)}


def load_index(path: Path) -> FlatIndex | HNSWIndex:
    """Open a file that `index.save` wrote, on the current device."""
    name = os.fspath(path)
    try:
        snapshot = read_snapshot(name)
        kind = Saved(snapshot).setting("kind", str)
        if kind not in _CLASSES:
            raise ValueError(f"it holds an index of the unknown kind {kind!r}")
        index = object.__new__(_CLASSES[kind])
        index.__setstate__(snapshot)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    return index
