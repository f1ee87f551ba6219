"""A storage type is a codec and a WGSL part. These tests add those in docs/recipes.md."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

import wgpukernels as wk
from tests.recipes import follow_recipe
from tests.support import KINDS, QUICK, assert_nearest, assert_same_index, exact, gaussian, nearest, recall
from wgpukernels.index.codecs.base import Codec
from wgpukernels.index.codecs.table import CODECS
from wgpukernels.index.files.snapshots import State
from wgpukernels.inputs.chunk import FLOAT32

ROUNDING = [name for name, row in CODECS.items() if row.ENCODES_ON_HOST and not row.encoding.has_state]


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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("metric", "dim", "host_copy", "offset"),
    [("euclidean", 21, "1", 0), ("cosine", 37, "0", 0), ("dot", 160, "1", 0), ("euclidean", 3, "1", 1e9)],
)
def test_kernels_decode_by_what_a_codec_learnt(kind, metric, dim, host_copy, offset, defaults, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    monkeypatch.setitem(CODECS, "sq8", follow_recipe("Adding a storage type that learns", monkeypatch)["sq8"])
    x, queries = np.split((gaussian(370, dim) + 1) * np.logspace(-1, 1, dim) + offset, [300])
    index = KINDS[kind](dim, metric, storage="sq8")
    index.add(x)
    index.add(x[:9] if offset else wk.to_device(x[:9]), np.arange(9), replace=True)
    with pytest.raises(ValueError, match="outside the range"):
        index.add(x[0] + 100)
    index.compact()
    stored = index.get(range(300))
    assert (np.abs(stored - x) <= np.ptp(x, axis=0) / 500).all()
    for each in (index, pickle.loads(pickle.dumps(index))):
        for some, allow in ((queries[:1], None), (queries, None), (queries[:3], np.arange(50))):
            found, rows = each.search(some, 5, allow=allow), stored[: 300 if allow is None else 50]
            expected = np.take_along_axis(exact(some, rows, metric), found.ids, 1)
            np.testing.assert_allclose(found.distances, expected, 1e-5, 1e-5)
            assert recall(found.ids, nearest(some, rows, 5, metric)) >= 0.95


@dataclass(frozen=True, eq=False)
class Scaled(Codec):
    """Learns a power of two that is past every value. The host's copy and the file hold multiples of that."""

    power: int = 0

    def encode(self, rows):
        return np.ldexp(rows, -self.power)

    def decode(self, encoded, dim):
        return np.ldexp(encoded, self.power)

    def trained(self, stored, new, shift):
        power = int(np.frexp(np.abs(np.asarray(new)).max())[1])
        return replace(self, power=power) if power > self.power else self

    def state(self, numbers):
        return State({"power": self.power}, {})

    def restored(self, stored, encoded, saved):
        return replace(self, power=saved.setting("power", int))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("host_copy", ["1", "0"])
def test_a_codec_that_learns(kind, host_copy, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    monkeypatch.setitem(CODECS, "scaled", Scaled("scaled", FLOAT32))
    x, index = (
        gaussian(90, 8) * np.repeat(np.float32([[3], [50], [900]]), 30, axis=0),
        KINDS[kind](8, storage="scaled"),
    )
    for part in (x[:30], wk.to_device(x[30:60]), x[60:]):
        index.add(part)
        index = pickle.loads(pickle.dumps(index))
    assert 0.5 <= np.abs(index.__getstate__()["vectors"]).max() < 1
    index.remove(0)
    index.compact()
    np.testing.assert_array_equal(index.get(range(1, 90)), x[1:])
    assert_nearest(index.search(x[::9], 89), x[::9], x[1:], ids=np.arange(1, 90))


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
