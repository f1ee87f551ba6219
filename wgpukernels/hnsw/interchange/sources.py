"""What importing does for any source: naming it in errors, and checking its metric and ids."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

import numpy as np

from ...index.files.writing import binary_file
from ...inputs.ids import check_distinct
from ...metrics.resolution import index_metric
from ...metrics.spec import MetricSpec
from ...runtime.host import Array
from ..graph import row_norms

_UNIT_TOLERANCE = 1e-2
_CHROMA_FILES = {"chroma.sqlite3", "data_level0.bin"}


class IndexTypeError(TypeError, ValueError):
    """An index of a type that is not read: a wrong type as an object, and a wrong value as a path."""


class FolderError(IsADirectoryError, ValueError):
    """A folder was given for an index file."""


def is_path(source: Any) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


@contextmanager
def reading(source: Any, verb: str) -> Iterator[Any]:
    """Give the source as an object or as the name of a regular file, and name it in errors."""
    name = os.fsdecode(source) if is_path(source) else "the index"
    opened: AbstractContextManager[Any] = nullcontext(source)
    if is_path(source):
        opened = _regular_file(name)
    elif hasattr(source, "read"):
        name, opened = "the file object", _spooled(binary_file(source, "read"))
    try:
        with opened as readable:
            yield readable
    except ValueError as error:
        kind = type(error) if isinstance(error, IndexTypeError | FolderError) else ValueError
        raise kind(f"cannot {verb} {name}: {error}") from None


@contextmanager
def _spooled(file: BinaryIO) -> Iterator[str]:
    """Copy the rest of a stream to a file, since the readers seek, and bound their memory by its size."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with open(os.path.join(folder, "index"), "wb") as copy:
            shutil.copyfileobj(file, copy)
            if not copy.tell():
                raise ValueError("nothing is left to read; after writing to a file object, call its seek(0)")
        yield copy.name


@contextmanager
def _regular_file(path: str) -> Iterator[str]:
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode):
        yield path
    elif stat.S_ISFIFO(mode):
        with open(path, "rb") as pipe, _spooled(pipe) as copy:
            yield copy
    elif not stat.S_ISDIR(mode):
        raise ValueError("it is a device or a socket, not a file")
    elif any(os.path.exists(os.path.join(path, name)) for name in _CHROMA_FILES):
        raise FolderError(
            "it is a folder of Chroma's, whose graph lacks the ids and the latest rows; read them with "
            "collection.get(include=['embeddings']), and pass the embeddings to hnsw_build or FlatIndex.add"
        )
    else:
        raise FolderError("it is a folder; pass the index file in it, such as index.faiss")


def chosen_metric(wanted: MetricSpec | None, built_for: str | None, vectors: Array) -> MetricSpec:
    """Choose an import's metric. Unit rows rank alike under every metric, so they may be taken as cosine."""
    if not wanted:
        if not built_for:
            raise ValueError(
                "an hnswlib file does not record a metric, so metric= is needed; "
                "pass the space that it was built with: 'l2', 'ip' or 'cosine'"
            )
        return index_metric(built_for)
    if wanted.indexes_bits:
        raise ValueError(f"it holds floats, and metric {wanted.name!r} is for an index of bits")
    if wanted.name == built_for:
        return wanted
    if wanted.by_direction:
        norms = row_norms(vectors)
        if (bad := np.flatnonzero((norms > 0) & (np.abs(norms - 1) > _UNIT_TOLERANCE))).size:
            built = f"it was built for metric {built_for!r}; " if built_for else ""
            norm = f"row {bad[0]} has norm {norms[bad[0]]:.6g}"
            raise ValueError(f"{built}metric={wanted.name!r} needs unit rows, and {norm}")
    elif built_for:
        raise ValueError(f"it was built for metric {built_for!r}, not {wanted.name!r}")
    return wanted


def check_ids(ids: Array, why_repeated: str) -> None:
    check_distinct(ids, f", and here an id names one row. {why_repeated}")
