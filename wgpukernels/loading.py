"""`load_index`."""

from typing import Any

from .hnsw.graph import Foreign
from .hnsw.index import HNSWIndex
from .hnsw.interchange.faiss_files import HEAD_BYTES, is_faiss_file
from .hnsw.interchange.faiss_format import is_faiss_index, read_faiss
from .hnsw.interchange.faiss_rows import FaissRows
from .hnsw.interchange.hnswlib_format import is_hnswlib_file, is_hnswlib_index, read_hnswlib
from .hnsw.interchange.sources import chosen_metric, is_path, reading
from .index.codecs.base import Codecs
from .index.files.sharing import open_to_read
from .index.files.snapshots import Path, Saved, read_snapshot
from .index.flat import FlatIndex
from .metrics.resolution import index_metric
from .metrics.spec import MetricSpec
from .runtime.flags import flag

_ZIP_SIGNATURE = b"PK"
_CLASSES: dict[str, type[FlatIndex | HNSWIndex]] = {each._KIND: each for each in (FlatIndex, HNSWIndex)}


def load_index(path: Path | Any, metric: str | None = None, *, mmap: bool = False) -> FlatIndex | HNSWIndex:
    """Open a file that `index.save`, Faiss or hnswlib wrote, or copy an index of those libraries.

    It checks the file and keeps the index on the host. The first search or addition opens the GPU.

    Parameters
    ----------
    path : path, binary file object, faiss.Index or hnswlib.Index
        A file object is read to its end.
    metric : str, optional
        An hnswlib file does not record its metric, so it needs this. Any other source must agree with it.
    mmap : bool
        Keep a file of ours mapped, in place of a copy in memory.

    Returns
    -------
    FlatIndex or HNSWIndex

    Examples
    --------
    >>> import io
    >>> import wgpukernels as wk
    >>> wk.FlatIndex(8).save(file := io.BytesIO())
    >>> wk.load_index(io.BytesIO(file.getvalue())).dim
    8
    """
    wanted, mmap = None if metric is None else index_metric(metric), flag("mmap", mmap)
    with reading(path, "load") as source:
        head = _head(source) if is_path(source) else b""
        if is_faiss_file(head) or is_faiss_index(source):
            return _imported(read_faiss(source), wanted)
        if is_hnswlib_file(head) or is_hnswlib_index(source):
            return _imported(read_hnswlib(source), wanted)
        if is_path(source) and not head.startswith(_ZIP_SIGNATURE):
            raise ValueError(
                "it is not an index file that can be read here; the formats are wgpukernels' own .npz, "
                "Faiss's and hnswlib's"
            )
        if is_path(source):
            return _restored(source, wanted, mmap=mmap)
    raise TypeError(
        "path must be a path, a binary file object, a faiss.Index or an hnswlib.Index, "
        f"got {type(path).__name__}"
    )


def _head(path: Path) -> bytes:
    with open_to_read(path) as file:
        return file.read(HEAD_BYTES)


def _imported(source: Foreign | FaissRows, wanted: MetricSpec | None) -> FlatIndex | HNSWIndex:
    if isinstance(source, Foreign):
        return HNSWIndex._of(source, wanted)
    metric = chosen_metric(wanted, source.metric, source.vectors)
    return FlatIndex._of(metric, Codecs(source.codec), source.vectors, source.ids)


def _restored(path: str, wanted: MetricSpec | None, *, mmap: bool) -> FlatIndex | HNSWIndex:
    snapshot = read_snapshot(path, mmap=mmap)
    saved = Saved(snapshot)
    kind = saved.setting("kind", str)
    if kind not in _CLASSES:
        raise ValueError(f"it holds an index of the unknown kind {kind!r}")
    if wanted and (built_for := index_metric(saved.setting("metric", str))) is not wanted:
        raise ValueError(f"it was built for metric {built_for.name!r}, not {wanted.name!r}")
    index = object.__new__(_CLASSES[kind])
    index.__setstate__(snapshot)
    return index
