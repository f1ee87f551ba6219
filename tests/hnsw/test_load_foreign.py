"""`load_index` on the files and objects of Faiss and hnswlib."""

import re
import struct
import sys

import faiss
import hnswlib
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, SPACES, assert_same_index, gaussian, hnswlib_index, nearest, recall, unit

X, QUERIES = gaussian(300, 16), gaussian(20, 16, 1)
IDS = np.random.default_rng(0).permutation(len(X)) * 7 + 2**40
L2, IP = faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT


def factory(description, metric=L2, x=X, ids=None):
    peer = faiss.index_factory(x.shape[1], description, metric)
    peer.train(x)
    peer.add(x) if ids is None else peer.add_with_ids(x, ids)
    return peer


def written(peer, folder):
    faiss.write_index(peer, str(folder / "index.faiss"))
    return folder / "index.faiss"


@pytest.mark.parametrize(
    ("description", "built", "metric"),
    [
        ("Flat", L2, "euclidean"),
        ("Flat", IP, "dot"),
        ("SQfp16", L2, "euclidean"),
        ("SQ8", L2, "euclidean"),
        ("L2norm,Flat", L2, "cosine"),
        ("IVF4,Flat", L2, "euclidean"),
        ("IVF4_HNSW4,Flat", IP, "dot"),
        ("HNSW16", L2, "euclidean"),
        ("HNSW16,SQfp16", L2, "euclidean"),
        ("HNSW16,SQ8", L2, "euclidean"),
        ("L2norm,HNSW16", IP, "cosine"),
        ("L2norm,HNSW16,SQ8", L2, "cosine"),
    ],
)
def test_faiss_types_keep_their_ids_and_rows(description, built, metric, tmp_path):
    twin = factory(description, built)
    if "IVF" in description:
        twin.make_direct_map()
    rows = twin.reconstruct_n(0, len(X))
    graph = "HNSW16" in description
    for prefix, ids in (("", np.arange(len(X))), ("IDMap,", IDS), ("IDMap2,", IDS)):
        peer = factory(prefix + description, built, ids=ids if prefix else None)
        before = faiss.serialize_index(peer)
        index = wk.load_index(peer)
        np.testing.assert_array_equal(faiss.serialize_index(peer), before)
        assert type(index) is (wk.HNSWIndex if graph else wk.FlatIndex)
        assert (len(index), index.metric) == (len(X), metric)
        assert index.storage == ("float16" if "fp16" in description else "float32")
        np.testing.assert_array_equal(index.get(ids), rows)
        assert_same_index(wk.load_index(written(peer, tmp_path), metric), index)
    found = index.search(QUERIES, 5, **({"ef": 64} if graph else {})).ids
    assert recall(found, IDS[nearest(QUERIES, rows, 5, metric)]) >= (0.97 if graph else 1)
    if graph:
        assert_same_index(wk.HNSWIndex.from_faiss(peer), index)
    index.save(tmp_path / "own")
    assert_same_index(wk.load_index(tmp_path / "own"), index)


@pytest.mark.parametrize("name", ["QT_8bit_uniform", "QT_8bit_direct", "QT_8bit_direct_signed"])
def test_the_other_byte_quantisers(name):
    peer, x = faiss.IndexScalarQuantizer(16, getattr(faiss.ScalarQuantizer, name)), np.abs(X) * 20
    peer.train(x)
    peer.add(x)
    np.testing.assert_array_equal(wk.load_index(peer).get(range(300)), peer.reconstruct_n(0, 300))


def test_inverted_lists_with_their_own_ids_and_removed_rows(tmp_path):
    peer = factory("IVF4,Flat", ids=IDS)
    peer.remove_ids(IDS[:100])
    for source in (peer, written(peer, tmp_path)):
        index = wk.load_index(source)
        assert len(index) == 200
        np.testing.assert_array_equal(index.get(IDS[100:]), X[100:])


def test_rows_under_l2norm_need_not_decode_to_unit_rows():
    peer = faiss.index_factory(16, "L2norm,IDMap,HNSW16,SQ8")
    peer.train(X[:10])  # so that later rows are clipped
    peer.add_with_ids(X, IDS)
    index = wk.load_index(peer)
    assert index.metric == "cosine" and np.linalg.norm(index.get(IDS), axis=1).min() < 0.9
    assert (
        recall(index.search(QUERIES, 5, ef=64).ids, IDS[nearest(QUERIES, index.get(IDS), 5, "cosine")]) > 0.97
    )


@pytest.mark.parametrize("description", ["Flat", "IDMap,SQ8", "IVF4,Flat", "L2norm,HNSW16,SQfp16"])
def test_an_empty_index_opens(description, tmp_path):
    index = wk.load_index(written(faiss.index_factory(16, description), tmp_path))
    assert (len(index), index.dim) == (0, 16)


@pytest.mark.parametrize(
    ("description", "shape"), [("IDMap,L2norm,Flat", (2, 4096)), ("IDMap2,SQ8", (300_000, 1))]
)
def test_faiss_limits_let_whole_files_through_and_are_put_back(description, shape, tmp_path):
    def limits():
        names = ("vector_byte", "loop", "lattice_r2")
        return [getattr(faiss, f"get_deserialization_{name}_limit")() for name in names]

    before, path = (
        limits(),
        written(factory(description, L2, gaussian(*shape), np.arange(shape[0])), tmp_path),
    )
    assert len(wk.load_index(path)) == shape[0]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="Faiss cannot read it"):
        wk.load_index(path)
    assert limits() == before


def test_a_damaged_length_is_refused_before_it_is_allocated(tmp_path):
    path = written(factory("HNSW4", x=X[:30]), tmp_path)
    data = bytearray(path.read_bytes())
    assert struct.unpack_from("<Q", data, 37)[0] < 100  # the length of its first table
    data[40] = 0x15
    path.write_bytes(data)
    for load in (wk.load_index, wk.HNSWIndex.from_faiss):
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*byte_limit"):
            load(path)


@pytest.mark.parametrize("metric", SPACES)
def test_hnswlib_files_and_objects(metric, tmp_path):
    peer, path = hnswlib_index(X, metric, IDS), tmp_path / "graph.bin"
    peer.save_index(str(path))
    with pytest.raises(ValueError, match=r"graph\.bin.*metric= is needed"):
        wk.load_index(path)
    for index in (wk.load_index(path, SPACES[metric]), wk.load_index(peer)):
        assert (type(index), index.metric) == (wk.HNSWIndex, metric)
        np.testing.assert_array_equal(index.get(IDS), peer.get_items(IDS))


def test_a_metric_must_agree_with_the_source(tmp_path):
    wk.FlatIndex(16).save(tmp_path / "own")
    assert wk.load_index(tmp_path / "own", "L2").metric == "euclidean"
    assert wk.load_index(factory("Flat", IP, unit(X)), "cosine").metric == "cosine"
    for source, metric, message in [
        (tmp_path / "own", "cosine", "built for metric 'euclidean', not 'cosine'"),
        (tmp_path / "own", "cityblock", "metric must be one of"),
        (written(factory("Flat"), tmp_path), "ip", "built for metric 'euclidean', not 'dot'"),
        (factory("L2norm,Flat"), "l2", "built for metric 'cosine'"),
        (factory("Flat", IP), "cosine", "built for metric 'dot'.*unit rows, and row 0"),
        (hnswlib_index(X[:9], "dot"), "l2", "built for metric 'dot'"),
    ]:
        with pytest.raises(ValueError, match=message):
            wk.load_index(source, metric)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("IDMap,PQ4x4np", "IndexPQ"),
        ("IVF4,PQ4x4np", "IndexIVFPQ"),
        ("IVF4,SQ8", "IndexIVFScalarQuantizer"),
        ("IVF4,FlatDedup", "IndexIVFFlatDedup"),
        ("HNSW4,SQ4", "QT_4bit"),
        ("PCA8,Flat", "PCAMatrix"),
    ],
)
def test_other_types_are_named(description, cause, tmp_path):
    peer = factory(description, ids=IDS if "IDMap" in description else None)
    for source, error in ((peer, TypeError), (written(peer, tmp_path), ValueError)):
        with pytest.raises(error, match=f"{cause} is not supported.*hnsw_build"):
            wk.load_index(source)


def test_other_sources_are_named(tmp_path):
    faiss.write_index_binary(faiss.IndexBinaryFlat(16), str(tmp_path / "bits"))
    faiss.write_index(factory("HNSW4"), str(tmp_path / "bare"), faiss.IO_FLAG_SKIP_STORAGE)
    (tmp_path / "text").write_text("Index of my files\n")
    (tmp_path / "chroma").mkdir()
    (tmp_path / "chroma/chroma.sqlite3").touch()
    for source, error, message in [
        (tmp_path / "bits", ValueError, "IndexBinaryFlat is not supported.*hamming"),
        (tmp_path / "bare", ValueError, "graph and no rows"),
        (tmp_path / "text", ValueError, "not an index file"),
        (tmp_path / "chroma", ValueError, r"folder of Chroma's.*collection\.get"),
        (tmp_path, IsADirectoryError, "a folder; pass the index file"),
        (faiss.IndexFlat(4, faiss.METRIC_L1), ValueError, "only L2 and inner product"),
        (X, TypeError, "path must be a path.*got ndarray"),
    ]:
        with pytest.raises(error, match=message):
            wk.load_index(source)
    with pytest.raises(TypeError, match="load_index opens this one as a FlatIndex"):
        wk.HNSWIndex.from_faiss(written(factory("Flat"), tmp_path))


@pytest.mark.parametrize("description", ["IDMap,Flat", "IDMap,HNSW4", "IVF4,Flat"])
def test_faiss_ids_that_repeat_are_explained(description):
    with pytest.raises(ValueError, match=r"id 0 appears more than once.*add_with_ids.*replace=True"):
        wk.load_index(factory(description, ids=np.arange(300) % 299))


def test_hnswlib_labels_that_repeat_are_explained(tmp_path):
    peer = hnswlib.Index("l2", 16)
    peer.init_index(100, allow_replace_deleted=True)
    peer.add_items(X[:100])
    peer.mark_deleted(3)
    peer.add_items(X[100:101], [50], replace_deleted=True)
    peer.save_index(str(tmp_path / "graph.bin"))
    for source in (peer, tmp_path / "graph.bin"):
        with pytest.raises(ValueError, match=r"id 50 appears more than once.*replace_deleted.*get_ids_list"):
            wk.load_index(source, "l2")
    ids = peer.get_ids_list()
    rebuilt = wk.hnsw_build(peer.get_items(ids), "l2", ids=ids, **QUICK)
    assert len(rebuilt) == 99
    np.testing.assert_array_equal(rebuilt.get(50), X[100])


def test_only_faiss_files_need_faiss(tmp_path, monkeypatch):
    path = written(factory("Flat"), tmp_path)
    wk.FlatIndex(16).save(tmp_path / "own")
    hnswlib_index(X[:9]).save_index(str(tmp_path / "graph.bin"))
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert [len(wk.load_index(tmp_path / name, "l2")) for name in ("own", "graph.bin")] == [0, 9]
    with pytest.raises(ImportError, match="pip install faiss-cpu"):
        wk.load_index(path)


@pytest.mark.parametrize("kind", ["faiss", "hnswlib", "own"])
def test_a_file_can_have_any_name_and_is_not_held_open(kind, tmp_path):
    """On Windows, C's `fopen` takes another encoding, and an open or mapped file cannot be removed."""
    path = tmp_path / "índice 索引"
    if kind == "faiss":
        path.write_bytes(faiss.serialize_index(factory("HNSW16")))
    else:
        getattr(wk.load_index(hnswlib_index(X)), "save" if kind == "own" else "save_hnswlib")(path)
    index = wk.load_index(path, "euclidean")
    path.unlink()
    np.testing.assert_array_equal(index.get(range(len(X))), X)
