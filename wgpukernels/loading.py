"""`load_index`."""

import os

import numpy as np

from .hnsw.index import HNSWIndex
from .index.files import Path, Saved, read_snapshot
from .index.flat import FlatIndex
from .metrics.resolution import index_metric

_CLASSES: dict[str, type[FlatIndex | HNSWIndex]] = {each._KIND: each for each in (FlatIndex, HNSWIndex)}


def load_index(path: Path) -> FlatIndex | HNSWIndex:
    """Open a file that `index.save` wrote, on the current device."""
    name = os.fspath(path)
    try:
        snapshot = read_snapshot(name)
        saved = Saved(snapshot)
        kind = saved.setting("kind", str)
        if kind not in _CLASSES:
            raise ValueError(f"it holds an index of the unknown kind {kind!r}")
        if "shift" in snapshot:
            _check_shift(saved)
        index = object.__new__(_CLASSES[kind])
        index.__setstate__(snapshot)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    return index


def _check_shift(saved: Saved) -> None:
    """Check it now. A bad shift would make every search fail with an error that blames the query."""
    origin = saved.array("shift", np.number, (None,))
    if origin.dtype.kind not in "iuf" or not np.isfinite(origin).all():
        raise ValueError("its array 'shift' must hold finite real numbers")
    if origin.any() and index_metric(saved.setting("metric", str)).invariance != "translation":
        raise ValueError("it has a shift, which only a Euclidean index can have")
