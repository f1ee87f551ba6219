"""`load_index`."""

import os

import numpy as np

from .hnsw.index import HNSWIndex
from .index.files import Path, Saved, read_snapshot
from .index.flat import FlatIndex
from .neighbors.metrics import search_metric_name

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
    """Every query would be spoilt by a bad one, and take the blame."""
    origin = saved.array("shift", np.number, (None,))
    if origin.dtype.kind not in "iuf" or not np.isfinite(origin).all():
        raise ValueError("its array 'shift' must hold finite real numbers")
    if origin.any() and search_metric_name(saved.setting("metric", str)) != "euclidean":
        raise ValueError("it has a shift, which only a Euclidean index can have")
