"""Reading the rows, ids and metric of a Faiss index, through its wrappers.

Faiss trusts an index's sizes when it reconstructs rows, so they are checked first.
"""

from typing import Any, NamedTuple

import numpy as np

from ...index.codecs.base import Codec
from ...index.codecs.table import codec_named
from ...runtime.host import Array
from .faiss_files import faiss_module
from .sources import IndexTypeError, check_ids

_METRICS = {0: "dot", 1: "euclidean"}
_WHY_REPEATED = (
    "Faiss keeps both rows when add_with_ids is given an id again. Add the rows to a new index with "
    "add(x, ids, replace=True), which keeps the last of each id. Or load what an IndexIDMap wraps, "
    "index.index, whose ids are the row numbers"
)


class _Quantizer(NamedTuple):
    storage: type[np.floating[Any]]  # which holds its decoded values exactly
    value_bytes: int
    trained: tuple[int, int]  # the floats of its ranges: so many, and so many more for each column


_QUANTIZERS = {
    "QT_fp16": _Quantizer(np.float16, 2, (0, 0)),
    "QT_8bit": _Quantizer(np.float32, 1, (0, 2)),
    "QT_8bit_uniform": _Quantizer(np.float32, 1, (2, 0)),
    "QT_8bit_direct": _Quantizer(np.float32, 1, (0, 0)),
    "QT_8bit_direct_signed": _Quantizer(np.float32, 1, (0, 0)),
}


class FaissRows(NamedTuple):
    vectors: Array  # float32, as Faiss reconstructs them
    ids: Array
    codec: Codec
    metric: str


def read_rows(source: Any, *, from_file: bool) -> tuple[FaissRows, Any]:
    """Give an index's rows, and its `faiss.HNSW` or None. `source` owns that, and must outlive it."""
    faiss = faiss_module()
    index, id_maps, normalized = _unwrapped(faiss, source)
    hnsw = index.hnsw if isinstance(index, faiss.IndexHNSWFlat | faiss.IndexHNSWSQ) else None
    if hnsw and not index.storage:
        raise ValueError("it has a graph and no rows; write it without IO_FLAG_SKIP_STORAGE")
    storage = _inner(faiss, index, index.storage) if hnsw else index
    if type(index) is faiss.IndexIVFFlat:
        vectors, ids = _inverted_lists(faiss, index, from_file)
        codec = codec_named(np.float32)
    else:
        vectors, codec = _reconstructed(faiss, storage)
        ids = np.arange(len(vectors), dtype=np.int64)
    if index.metric_type not in _METRICS:
        raise ValueError(f"its metric_type is {index.metric_type}; only L2 and inner product are supported")
    for id_map in reversed(id_maps):
        _require(len(id_map) == len(ids) and ((ids >= 0) & (ids < len(id_map))).all(), "its id map and rows")
        ids = id_map[ids]
    check_ids(ids, _WHY_REPEATED)
    return FaissRows(vectors, ids, codec, "cosine" if normalized else _METRICS[index.metric_type]), hnsw


def _unsupported(what: str, way_round: str = "") -> IndexTypeError:
    return IndexTypeError(
        f"{what} is not supported. Faiss's Flat and HNSW are, also with SQfp16 or SQ8, and IVFFlat, each "
        "bare or under IDMap and L2norm. Pass the original vectors to hnsw_build or FlatIndex.add"
        + (way_round or ", or else those that index.reconstruct_n gives")
    )


def _require(agree: object, parts: str) -> None:
    if not agree:
        raise ValueError(f"it is damaged: {parts} disagree")


def _inner(faiss: Any, outer: Any, inner: Any) -> Any:
    _require(inner and inner.d == outer.d, "the widths of its parts")
    return faiss.downcast_index(inner)


def _unwrapped(faiss: Any, source: Any) -> tuple[Any, list[Array], bool]:
    """Give the innermost index, the id maps from the outside in, and whether rows are normalised."""
    if isinstance(source, faiss.IndexBinary):
        way_round = ", or add its packed rows to an index with metric='hamming'"
        raise _unsupported(type(source).__name__, way_round)
    index, id_maps, normalized = faiss.downcast_index(source), [], False
    while isinstance(index, faiss.IndexIDMap | faiss.IndexPreTransform):
        if isinstance(index, faiss.IndexIDMap):
            id_maps.append(faiss.vector_to_array(index.id_map))
        else:
            for step in range(index.chain.size()):
                transform = faiss.downcast_VectorTransform(index.chain.at(step))
                if not isinstance(transform, faiss.NormalizationTransform) or transform.norm != 2:
                    raise _unsupported(f"The transform {type(transform).__name__}")
                normalized = True
        index = _inner(faiss, index, index.index)
    if index.d < 1:
        raise ValueError(f"its rows have {index.d} columns")
    return index, id_maps, normalized


def _reconstructed(faiss: Any, index: Any) -> tuple[Array, Codec]:
    storage: type[np.floating[Any]] = np.float32
    if isinstance(index, faiss.IndexFlat):
        row_bytes = 4 * index.d
    elif isinstance(index, faiss.IndexScalarQuantizer):
        names = {code: name for name, code in vars(faiss.ScalarQuantizer).items() if name.startswith("QT_")}
        if (name := names.get(index.sq.qtype, index.sq.qtype)) not in _QUANTIZERS:
            raise _unsupported(f"The scalar quantiser {name}")
        storage, value_bytes, (ranges, column_ranges) = _QUANTIZERS[name]
        row_bytes = value_bytes * index.d
        trained = index.is_trained and index.sq.trained.size() >= ranges + column_ranges * index.d
        _require(trained or not index.ntotal, "its ranges and rows")
        _require((index.sq.d, index.sq.code_size) == (index.d, row_bytes), "its quantiser and rows")
    else:
        raise _unsupported(type(index).__name__)
    _require(
        index.code_size == row_bytes and 0 <= index.ntotal * row_bytes <= index.codes.size(), "its sizes"
    )
    vectors = index.reconstruct_n(0, index.ntotal) if index.ntotal else np.empty((0, index.d), np.float32)
    return vectors, codec_named(storage)


def _inverted_lists(faiss: Any, index: Any, from_file: bool) -> tuple[Array, Array]:
    """Give rows and ids, in the order of the ids. To reconstruct them, Faiss would add a map to the index."""
    lists, row_bytes = index.invlists, 4 * index.d
    if not lists or (
        from_file and not isinstance(faiss.downcast_InvertedLists(lists), faiss.ArrayInvertedLists)
    ):
        raise ValueError("its inverted lists are not in the file; pass the index that faiss.read_index gives")
    sizes = np.array([lists.list_size(number) for number in range(lists.nlist)], np.int64)
    _require(lists.code_size == row_bytes and sizes.sum() == index.ntotal, "its inverted lists and sizes")
    ids, vectors = np.empty(index.ntotal, np.int64), np.empty((index.ntotal, index.d), np.float32)
    starts = np.append(0, np.cumsum(sizes))
    runs = {int(number): slice(starts[number], starts[number + 1]) for number in np.flatnonzero(sizes)}
    for number, run in runs.items():
        pointer = lists.get_ids(number)
        faiss.memcpy(faiss.swig_ptr(ids[run]), pointer, ids[run].nbytes)
        lists.release_ids(number, pointer)
    order = np.argsort(ids, kind="stable")
    places = np.argsort(order)
    for number, run in runs.items():
        pointer = lists.get_codes(number)
        codes = faiss.rev_swig_ptr(pointer, int(sizes[number]) * row_bytes)
        vectors[places[run]] = codes.view(np.float32).reshape(-1, index.d)
        lists.release_codes(number, pointer)
    return vectors, ids[order]
