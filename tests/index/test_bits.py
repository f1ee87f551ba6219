"""Indexes of bits, against SciPy and Faiss."""

import pickle

import faiss
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    KINDS,
    QUICK,
    assert_connected,
    assert_nearest,
    assert_same_index,
    exact,
    filled,
    fingerprints,
    hnswlib_index,
)

EXACTLY = {"flat": {}, "hnsw": {"ef": 2000}}


def test_hamming_is_faiss_count_over_the_bits(profile):
    x, queries = (np.packbits(fingerprints(rows, 256, rows), axis=1) for rows in (4000, 70))
    index, peer = wk.FlatIndex(256, "hamming"), faiss.IndexBinaryFlat(256)
    index.add(x)
    peer.add(x)
    assert index.nbytes < 1.02 * (x.nbytes + 8 * len(x)) and index.storage == "bits"
    for some in (queries, queries[:1]):
        np.testing.assert_array_equal(index.search(some, 10).distances * 256, peer.search(some, 10)[0])


@pytest.mark.parametrize("host_copy", ["1", "0"])
@pytest.mark.parametrize(("kind", "metric"), [("flat", "hamming"), ("hnsw", "tanimoto")])
def test_changes_filters_and_files(kind, metric, host_copy, monkeypatch, tmp_path):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    x, queries = fingerprints(400, 203), fingerprints(9, 203, 1)
    index, ids = KINDS[kind](203, metric), np.arange(400)
    packed = np.packbits(x, axis=1)
    for rows in (
        x[:100],
        packed[100:200],
        x[200:300].astype(int).tolist(),
        wk.to_device(x[300:399]),
        packed[399],
    ):
        index.add(rows)
    assert index.get(ids).dtype == bool
    np.testing.assert_array_equal(index.get(ids), x)
    index.remove(ids[:50])
    index.save(tmp_path / "index")
    copies = [index, wk.load_index(tmp_path / "index", metric, mmap=True), pickle.loads(pickle.dumps(index))]
    assert_same_index(copies[1], index)
    index.compact()
    for copy in copies:
        found = copy.search(np.packbits(queries, axis=1), 5, **EXACTLY[kind])
        assert_nearest(found, queries, x[50:], index.metric, ids[50:])
        allowed = copy.search(wk.to_device(queries), 5, allow=ids[::9])
        assert isinstance(allowed.ids, wk.DeviceArray)
        assert_nearest(allowed, queries, x[54::9], index.metric, ids[54::9])


@pytest.mark.parametrize(("metric", "bits"), [("hamming", 203), ("jaccard", 203), ("jaccard", 5000)])
def test_a_walk_gives_exact_distances(metric, bits, walk_only):
    x, queries = fingerprints(600, bits), fingerprints(40, bits, 1)
    x[500:] = x[0]
    index = wk.hnsw_build(np.packbits(x, axis=1), metric, packed=bits, **QUICK)
    assert_connected(index)
    found, expected = index.search(queries, 5), exact(queries, x, metric).astype(np.float32)
    np.testing.assert_array_equal(found.distances, np.take_along_axis(expected, found.ids, 1))
    assert (found.distances <= np.sort(expected)[:, 4:5]).mean() >= 0.97


def test_one_bit_and_empty_rows():
    index = wk.FlatIndex(1, "jaccard")
    index.add(np.uint8([[0], [1]]))
    index.add(np.packbits([[False], [True]], axis=1))
    assert index.get(range(4)).ravel().tolist() == [False, True, False, True]
    assert index.search([0], 4).distances.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_refusals(kind):
    index = KINDS[kind](100, "hamming")
    for call in (index.add, lambda rows: index.search(rows, 1)):
        with pytest.raises(ValueError, match="rows 12 wide, and an index of 100 bits needs 13 packed bytes"):
            call(np.zeros((2, 12), np.uint8))
        with pytest.raises(ValueError, match=r"\[1, 0\] is 0.5, and must be 0 or 1"):
            call(np.arange(2)[:, None] * np.full(100, 0.5))
    assert not len(index)
    for options in ({"storage": "int8"}, {"refine": "float32"}):
        with pytest.raises(ValueError, match="one bit a feature"):
            KINDS[kind](100, "jaccard", **options)


def test_bits_do_not_pass_for_floats(tmp_path):
    x = fingerprints(30, 203)
    with pytest.raises(ValueError, match="no counterpart"):
        filled("hnsw", x, "hamming").save_hnswlib(tmp_path / "index")
    hnswlib_index(x.astype(np.float32)).save_index(str(tmp_path / "index"))
    with pytest.raises(ValueError, match="it holds floats"):
        wk.load_index(tmp_path / "index", "hamming")
    with pytest.raises(ValueError, match="packed rows need"):
        wk.hnsw_build(np.packbits(x, axis=1), packed=True)


def test_saved_padding_must_be_clear():
    state = filled("flat", fingerprints(3, 20), "hamming").__getstate__()
    state["vectors"].view(np.uint8)[1, 2] |= 1
    with pytest.raises(ValueError, match="more than 20 bits"):
        object.__new__(wk.FlatIndex).__setstate__(state)
