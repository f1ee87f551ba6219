"""Graphs from Faiss and hnswlib, whole and damaged."""

import dataclasses
import re
import struct

import faiss
import hnswlib
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import SPACES, faiss_index, gaussian, hnswlib_index, nearest, recall

X, QUERIES = gaussian(1500, 16), gaussian(100, 16, 1)
IDS = np.random.default_rng(0).permutation(len(X)) * 7 + 2**40


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "graph.bin"
    hnswlib_index(X).save_index(str(path))
    return path


@pytest.mark.parametrize("metric", SPACES)
def test_hnswlib_objects_and_files_find_what_hnswlib_finds(profile, metric, tmp_path):
    peer = hnswlib_index(X, metric, IDS)
    peer.set_ef(24)
    peer.save_index(str(tmp_path / "graph.bin"))
    index = wk.HNSWIndex.from_hnswlib(peer)
    assert (len(index), index.dim, index.metric) == (1500, 16, metric)
    assert (index.M, index.ef, index.ef_construction) == (16, 24, 60)
    assert index.nbytes > X.nbytes
    found = index.search(QUERIES, 10)
    assert recall(found.ids, peer.knn_query(QUERIES, 10)[0].astype(np.int64)) > 0.995
    from_file = wk.HNSWIndex.from_hnswlib(tmp_path / "graph.bin", SPACES[metric])
    np.testing.assert_array_equal(from_file.search(QUERIES, 10, ef=24), found)


@pytest.mark.parametrize(
    "deleted",
    [
        X[:, 0] > 1,
        np.arange(1500) % 2 == 0,
        np.arange(1500) % 100 > 0,
        np.arange(1500) > 2,
        np.ones(1500, bool),
    ],
    ids=["a region", "half", "nearly all", "all but three", "all"],
)
def test_deleted_rows_are_never_returned(deleted, tmp_path):
    peer = hnswlib_index(X, ids=IDS)
    for label in IDS[deleted]:
        peer.mark_deleted(label)
    peer.save_index(str(tmp_path / "graph.bin"))
    hits = min(10, np.count_nonzero(~deleted))
    for source in (peer, str(tmp_path / "graph.bin")):
        index = wk.HNSWIndex.from_hnswlib(source, "euclidean")
        assert len(index) == np.count_nonzero(~deleted)
        for allow in (None, IDS):
            ids = index.search(QUERIES, 10, ef=40, allow=allow).ids
            assert np.isin(ids[:, :hits], IDS[~deleted]).all()
            assert (ids[:, hits:] == -1).all()
            assert not hits or recall(ids, IDS[~deleted][nearest(QUERIES, X[~deleted], hits)]) > 0.97


@pytest.mark.parametrize("wrapper", [faiss.IndexIDMap, faiss.IndexIDMap2])
def test_faiss_id_maps_and_files(wrapper, tmp_path):
    inner = faiss_index(X[:0])
    inner.hnsw.efSearch = 30
    peer = wrapper(inner)
    peer.add_with_ids(X, IDS)
    faiss.write_index(peer, str(tmp_path / "graph.faiss"))
    for source in (peer, tmp_path / "graph.faiss"):
        index = wk.HNSWIndex.from_faiss(source)
        assert (index.metric, index.ef) == ("euclidean", 30)
        assert recall(index.search(QUERIES, 10).ids, peer.search(QUERIES, 10)[1]) > 0.995


def test_the_index_outlives_its_source(saved):
    index = wk.HNSWIndex.from_hnswlib(saved, "euclidean")
    saved.write_bytes(b"")
    np.testing.assert_array_equal(index.search(X[:50], 1, allow=range(1500)).ids[:, 0], np.arange(50))


def edited_faiss(table, edit):
    peer = faiss_index(X[:400], M=4)
    values = faiss.vector_to_array(getattr(peer.hnsw, table))
    edit(values, faiss.vector_to_array(peer.hnsw.levels), faiss.vector_to_array(peer.hnsw.offsets))
    faiss.copy_array_to_vector(values, getattr(peer.hnsw, table))
    return peer


def test_repeated_and_self_links_are_harmless():
    def edit(links, levels, offsets):
        links[offsets[:-1] + 1] = links[offsets[:-1]]
        links[offsets[:-1] + 2] = np.arange(400)

    ids = wk.HNSWIndex.from_faiss(edited_faiss("neighbors", edit)).search(QUERIES, 50).ids
    assert (np.diff(np.sort(ids, axis=1), axis=1) > 0).all()


@pytest.mark.parametrize(
    ("table", "edit", "message"),
    [
        ("neighbors", lambda links, levels, offsets: links.put(offsets[9], 400), "node 9 links to node 400"),
        ("neighbors", lambda links, levels, offsets: links.put(0, -5), "node 0 links to node"),
        (
            "neighbors",
            lambda links, levels, offsets: links.put(offsets[levels.argmax()] + 8, levels.argmin()),
            "on layer 1, which that node does not reach",
        ),
        ("neighbors", lambda links, *_: links.put(range(500, 1524), 0), "all zero bytes"),
        ("levels", lambda values, *_: values.put(3, 99), "disagree"),
        ("offsets", lambda values, *_: values.put(3, 1 << 40), "disagree"),
    ],
)
def test_faiss_structure_is_checked(table, edit, message):
    with pytest.raises(ValueError, match=message):
        wk.HNSWIndex.from_faiss(edited_faiss(table, edit))


def test_unusable_sources(saved):
    lost_entry = faiss_index(X[:50])
    lost_entry.hnsw.entry_point = 50
    with_nan = X[:50].copy()
    with_nan[31, 2] = np.nan
    repeated = faiss.IndexIDMap(faiss_index(X[:0]))
    repeated.add_with_ids(X[:3], np.array([4, 8, 4]))
    from_faiss, from_hnswlib = wk.HNSWIndex.from_faiss, wk.HNSWIndex.from_hnswlib
    calls = [
        (lambda: from_faiss(X), TypeError, "got ndarray"),
        (lambda: from_faiss(faiss.IndexFlatL2(4)), TypeError, "got IndexFlatL2"),
        (lambda: from_faiss(faiss.IndexHNSWFlat(4, 8, faiss.METRIC_L1)), ValueError, "metric_type"),
        (lambda: from_faiss(faiss_index(X[:50]), "dot"), ValueError, "built for metric 'euclidean'"),
        (lambda: from_faiss(faiss_index(X[:50], "dot"), "cosine"), ValueError, "unit rows, and row 0"),
        (lambda: from_faiss(faiss_index(X[:50] * 1e17)), ValueError, "row 0.*must be below"),
        (lambda: from_faiss(faiss_index(X[:50] * 1e-25)), ValueError, "too small"),
        (lambda: from_faiss(lost_entry), ValueError, "entry node"),
        (lambda: from_faiss(repeated), ValueError, "id 4 appears more than once"),
        (lambda: from_faiss(saved), ValueError, "graph.bin: Faiss cannot read it"),
        (lambda: from_faiss(saved.with_name("absent")), FileNotFoundError, "absent"),
        (lambda: from_hnswlib(faiss_index(X[:5])), TypeError, "hnswlib.Index or a path"),
        (lambda: from_hnswlib(hnswlib.Index("l2", 4)), ValueError, "init_index"),
        (lambda: from_hnswlib(hnswlib_index(with_nan)), ValueError, "row 31 holds NaN"),
        (
            lambda: from_hnswlib(hnswlib_index(X[:1], ids=np.array([2**63], np.uint64))),
            ValueError,
            "ids must be",
        ),
        (lambda: from_hnswlib(saved), ValueError, "graph.bin.*does not record a metric"),
        (lambda: from_hnswlib(saved, "cosine"), ValueError, "unit rows"),
        (lambda: from_hnswlib(saved.with_name("absent"), "l2"), FileNotFoundError, "absent"),
    ]
    for call, error, message in calls:
        with pytest.raises(error, match=message):
            call()


def test_a_graph_past_the_bindings_states_the_capacity(tiny, monkeypatch):
    monkeypatch.setattr(tiny, "limits", dataclasses.replace(tiny.limits, storage_bindings=8))
    with pytest.raises(ValueError, match=r"1,600 nodes.*hold 1,536"):
        wk.HNSWIndex.from_faiss(faiss_index(gaussian(1600, 16)))
    index = wk.HNSWIndex.from_faiss(faiss_index(X))
    with pytest.raises(ValueError, match=r"1,537 nodes.*hold 1,536"):
        index.add(QUERIES[:37])
    for rows in (slice(0, 1), slice(1, 36)):
        ids = index.add(QUERIES[rows])
        np.testing.assert_array_equal(index.search(QUERIES[rows], 1).ids[:, 0], ids)


def test_a_list_that_updates_have_emptied_is_not_damage(saved):
    data = bytearray(saved.read_bytes())
    data[96:98] = bytes(2)
    saved.write_bytes(data)
    assert len(wk.HNSWIndex.from_hnswlib(saved, "euclidean")) == len(X)


def test_a_cut_or_zeroed_file_is_named(saved):
    data = saved.read_bytes()
    damaged = [data[:size] for size in (0, 50, 96, 5000, len(data) - 400, len(data) - 4, len(data) - 1)]
    damaged += [data[:at] + bytes(4096) + data[at + 4096 :] for at in (0, 4096, 100_000, len(data) - 4096)]
    damaged += [data + bytes(4), data[:8] + struct.pack("<2Q", 1 << 60, 1 << 60) + data[24:]]
    for content in damaged:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match=re.escape(str(saved))):
            wk.HNSWIndex.from_hnswlib(saved, "euclidean")
