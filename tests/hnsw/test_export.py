"""Graphs built here, loaded and searched by the real Faiss and hnswlib."""

import re

import faiss
import hnswlib
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import SPACES, faiss_index, gaussian, nearest, recall

X, QUERIES = gaussian(1000, 13), gaussian(200, 13, 1)
X[900:] = X[:100]
QUICK = {"M": 6, "ef_construction": 32, "ef": 40}


def in_hnswlib(index, path, spare=0):
    index.save_hnswlib(path)
    peer = hnswlib.Index(SPACES[index.metric], index.dim)
    peer.load_index(str(path), max_elements=len(index) + spare)
    peer.set_ef(index.ef)
    return peer


@pytest.mark.parametrize(
    ("metric", "storage", "step"),
    [("euclidean", "float16", 2**40), ("cosine", "float32", 2**40), ("dot", "float32", 1)],
)
def test_the_peers_reach_our_recall(metric, storage, step, tmp_path):
    index = wk.hnsw_build(X, metric, ids=np.arange(1000) * step, storage=storage, **QUICK)
    ours, truth = index.search(QUERIES, 10), nearest(QUERIES, X, 10, metric)

    def found(ids):  # either copy of a row will do
        return recall(ids // step % 900, truth % 900)

    exported = index.to_faiss()
    assert isinstance(exported, faiss.IndexHNSWFlat if step == 1 else faiss.IndexIDMap)
    reloaded = faiss.deserialize_index(faiss.serialize_index(exported))
    labels, distances = in_hnswlib(index, tmp_path / "graph.bin").knn_query(QUERIES, 10)
    for ids in (exported.search(QUERIES, 10)[1], reloaded.search(QUERIES, 10)[1], labels.astype(np.int64)):
        assert found(ids) >= found(ours.ids) - 0.01
    expected = {"euclidean": ours.distances**2, "cosine": ours.distances, "dot": 1 + ours.distances}[metric]
    assert np.isclose(distances, expected, atol=1e-4).mean() > 0.97

    for copy in (
        wk.HNSWIndex.from_faiss(exported, metric),
        wk.HNSWIndex.from_hnswlib(tmp_path / "graph.bin", metric),
    ):
        assert (copy.M, copy.ef_construction) == (6, 32)
        assert recall(copy.search(QUERIES, 10, ef=40).ids, ours.ids) > 0.99


def test_removed_rows_are_left_out_and_the_index_is_unchanged(tmp_path):
    index = wk.hnsw_build(X[:300], **QUICK)
    index.remove(range(100))
    index.add(X[300:350], range(100, 150), replace=True)
    size, rows = index.nbytes, np.concatenate([X[300:350], X[150:300]])
    exported, peer = index.to_faiss(), in_hnswlib(index, tmp_path / "graph.bin")
    assert (exported.ntotal, peer.element_count, index.nbytes) == (200, 200, size)
    np.testing.assert_array_equal(exported.search(rows, 1)[1][:, 0], range(100, 300))
    np.testing.assert_array_equal(peer.knn_query(rows, 1)[0][:, 0], range(100, 300))


@pytest.mark.parametrize("rows", [0, 1, 300])
def test_the_peers_can_go_on_adding(rows, tmp_path):
    index = wk.hnsw_build(X[:rows], **QUICK)
    exported, peer = index.to_faiss(), in_hnswlib(index, tmp_path / "graph.bin", 500)
    exported.add(X[rows:500])
    peer.add_items(X[rows:500], range(rows, 500), num_threads=1)
    for ids in (exported.search(X[:500], 1)[1], peer.knn_query(X[:500], 1)[0]):
        assert (ids[:, 0] == np.arange(500)).mean() > 0.99


def test_an_imported_graph_goes_back_as_it_came():
    peer = faiss_index(X, M=6)
    exported = wk.HNSWIndex.from_faiss(peer).to_faiss()
    for table in ("levels", "offsets", "neighbors"):
        np.testing.assert_array_equal(
            *(faiss.vector_to_array(getattr(each.hnsw, table)) for each in (exported, peer))
        )


def test_a_shift_is_put_back_unless_that_blurs_the_rows():
    x = X[:100].astype(np.float64) + 100
    np.testing.assert_allclose(wk.hnsw_build(x, **QUICK).to_faiss().reconstruct_n(0, 100), x, rtol=1e-7)
    with pytest.raises(ValueError, match="float32 cannot keep them apart"):
        wk.hnsw_build(x + 1e9, **QUICK).to_faiss()


def test_a_missing_folder_is_named(tmp_path):
    path = tmp_path / "absent" / "graph.bin"
    with pytest.raises(FileNotFoundError, match=re.escape(repr(str(path)))):
        wk.HNSWIndex(3).save_hnswlib(path)
