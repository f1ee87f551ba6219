"""A storage type is a codec and a WGSL part. These tests add the one in docs/recipes.md."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.recipes import follow_recipe
from tests.support import QUICK, assert_nearest, assert_same_index, gaussian, nearest, recall
from wgpukernels.index.codecs.table import CODECS

ROUNDING = [name for name, row in CODECS.items() if row.ENCODES_ON_HOST]


@pytest.fixture
def codec(monkeypatch):
    row = follow_recipe("Adding a storage type", monkeypatch)["bfloat16"]
    monkeypatch.setitem(CODECS, row.name, row)
    return row


def uneven(rows, dim):
    return gaussian(rows, dim) * np.exp2(np.arange(rows, dtype=np.float32) % 3)[:, None]


@pytest.mark.parametrize("host_copy", ["1", "0"])
def test_a_flat_index(codec, host_copy, monkeypatch, tmp_path):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    x, queries = uneven(3000, 37), gaussian(40, 37, 1)
    index, stored = wk.FlatIndex(37, "cosine", storage=codec.name), codec.rounded(x)
    ids = np.concatenate([index.add(x[:2000]), index.add(wk.to_device(x[2000:]))])
    assert index.storage == codec.name and index.nbytes < x.nbytes * 0.75
    np.testing.assert_array_equal(index.get(ids), stored)
    index.remove(ids[:5])
    for _ in range(2):
        for count in (1, len(queries)):
            assert_nearest(index.search(queries[:count], 5), queries[:count], stored[5:], "cosine", ids[5:])
        index.compact()
    index.save(tmp_path / "index")
    assert_same_index(wk.load_index(tmp_path / "index"), index)


def test_a_graph(codec):
    x, queries = uneven(400, 37), gaussian(30, 37, 1)
    index, stored = wk.hnsw_build(x, "cosine", storage=codec.name, **QUICK), codec.rounded(x)
    copy = pickle.loads(pickle.dumps(index))
    assert_same_index(copy, index)
    found = copy.search(queries, 5)
    assert recall(found.ids, nearest(queries, stored, 5, "cosine")) >= 0.95
    np.testing.assert_array_equal(index.search(queries, 5), found)
    expected = np.take_along_axis(wk.cdist(queries, stored, "cosine"), found.ids, 1)
    np.testing.assert_allclose(found.distances, expected, atol=1e-5)


@pytest.mark.parametrize("name", ROUNDING)
def test_the_largest_value_taken_stays_finite(name):
    with np.errstate(over="ignore"):
        largest = np.nextafter(np.float32(CODECS[name].values.overflow), np.float32(0))
    index = wk.FlatIndex(2, storage=name)
    assert np.isfinite(index.get(index.add(np.float32([largest, -largest])))).all()


@pytest.mark.parametrize("name", ROUNDING)
@pytest.mark.parametrize("dim", [1, 6, 37])
def test_the_host_and_the_device_round_alike(name, dim, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", "0")
    codec, x = CODECS[name], gaussian(2000, dim) * np.logspace(-6, 3, 2000, dtype=np.float32)[:, None]
    index = wk.FlatIndex(dim, storage=name)
    np.testing.assert_array_equal(index.get(index.add(x)), codec.rounded(x))
    np.testing.assert_array_equal(codec.encode(codec.rounded(x)), codec.encode(np.asfortranarray(x)))
