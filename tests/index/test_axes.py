"""A quantized index's recall does not depend on the order of its additions."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import assert_copy_is_the_devices
from tests.support import KINDS, ROOT, assert_same_index, cone, exact, filled, gaussian, nearest, recall

STORAGES = ["int8", "int4", "int1"]


def cloud(rows, seed, noise_seed=None):
    """Rows at an offset of 10 in each column, whose signs depend on `seed`."""
    return gaussian(rows, 64, noise_seed or seed) + 10 * np.sign(gaussian(1, 64, seed + 1000))


def built(parts, storage, metric="euclidean", kind="flat"):
    index = KINDS[kind](parts[0].shape[-1], metric, storage=storage)
    for part in parts:
        index.add(part)
    return index


def recall_of(index, queries, x):
    """`x` has the live rows."""
    options = {"ef": 100} if isinstance(index, wk.HNSWIndex) else {}
    return recall(index.search(queries, 10, **options).ids, index.ids[nearest(queries, x, 10, index.metric)])


@pytest.mark.parametrize("storage", STORAGES)
def test_a_placeholder_row_does_no_harm(storage):
    x, queries = gaussian(3000, 128) + 3, gaussian(200, 128, 1) + 3
    x[0] -= 3
    whole, later = (built(parts, storage, "cosine") for parts in ([x], [x[:1], x[1:]]))
    assert recall_of(later, queries, x) >= recall_of(whole, queries, x) - 0.03
    assert later.nbytes <= 1.05 * whole.nbytes


@pytest.mark.parametrize(
    ("kind", "storage", "metric", "rows"),
    [
        *[("flat", storage, "euclidean", 2000) for storage in STORAGES],
        ("flat", "int4", "cosine", 500),
        ("hnsw", "int4", "euclidean", 500),
    ],
)
def test_rows_at_a_new_offset(kind, storage, metric, rows):
    first, second, queries = cloud(rows, 1), cloud(rows, 2), cloud(200, 2, 3)
    least = recall_of(built([second], storage, metric, kind), queries, second) - 0.03
    index = built([first], storage, metric, kind)
    before = index.get(index.ids)
    index.add(second)
    np.testing.assert_array_equal(index.get(range(rows)), before)
    assert_copy_is_the_devices(index)
    assert recall_of(index, queries, np.vstack([first, second])) >= least
    index.remove(range(rows))
    assert recall_of(index, queries, second) >= least


@pytest.mark.parametrize(
    ("placeholders", "batch"),
    [(np.zeros((64, 64)), 1), (np.zeros((64, 64)), 32), (10 * gaussian(100, 64, 7), 4)],
    ids=["zeros, then single rows", "zeros, then batches", "noise, then small batches"],
)
def test_many_placeholders_do_no_harm(placeholders, batch):
    x, queries = cloud(1024, 2), cloud(200, 2, 3)
    index = built([placeholders, *np.split(x[:64], 64 // batch), *np.split(x[64:], 30)], "int4")
    index.remove(range(len(placeholders)))
    assert recall_of(index, queries, x) >= recall_of(built([x], "int4"), queries, x) - 0.03


def test_a_released_file_notices_a_jump():
    index = wk.load_index(ROOT / "tests/fixtures/5432bc1/v3-flat-int8-euclidean.npz")
    before, far = index.get(index.ids), 1e4 * gaussian(1, 37)
    assert np.abs(index.get(index.add(far)) - far).max() < 0.1
    np.testing.assert_array_equal(index.get(index.ids[:-1]), before)


def test_one_row_at_a_time():
    first, second, queries = cloud(100, 1), cloud(400, 2), cloud(200, 2, 3)
    index = built([*first, *second[:100], *np.split(second[100:], 30)], "int4")
    index.remove(range(100))
    assert recall_of(index, queries, second) >= recall_of(built([second], "int4"), queries, second) - 0.03


@pytest.mark.parametrize("storage", STORAGES)
def test_a_steady_drift(storage):
    way = np.linspace(0, 1, 3000, dtype=np.float32)[:, None]
    x = cloud(3000, 1) * (1 - way) + cloud(3000, 2, 1) * way
    queries = x[::15] + gaussian(200, 64, 3)
    whole, streamed = (recall_of(built(parts, storage), queries, x) for parts in ([x], np.split(x, 30)))
    assert streamed >= whole - 0.03


def test_the_axes_of_removed_rows_are_used_again():
    index = built([cloud(300, 1)], "int4")
    for seed in range(2, 13):
        earlier = index.ids
        index.add(cloud(300, seed))
        index.remove(earlier)
    x, queries = cloud(300, 12), cloud(200, 12, 99)
    assert recall_of(index, queries, x) >= recall_of(built([x], "int4"), queries, x) - 0.03


def test_ordinary_rows_keep_one_axis():
    x = cone(2000, 64)
    index = built([*x[:70], *np.split(x[70:], 10)], "int1", "cosine")
    index.compact()
    assert index.nbytes == built([x], "int1", "cosine").nbytes
    np.testing.assert_array_equal(index.get(range(63)), x[:63])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_estimates_between_axes(profile, metric):
    """Ten clouds are more than there are axes."""
    clouds = [cloud(70, seed) for seed in range(1, 11)]
    index, x = built(clouds, "int8", metric), np.vstack(clouds)
    expected = exact(x[::20] + 1, x, metric)
    for count in (1, len(expected)):
        found = index.search(x[::20][:count] + 1, len(x))
        errors = found.distances - np.take_along_axis(expected[:count], found.ids, 1)
        assert np.abs(errors).max() <= 0.01 * np.abs(expected).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("refine", [None, "float16"])
def test_a_load_changes_nothing_that_follows(kind, refine, tmp_path):
    kept, loaded = (KINDS[kind](64, storage="int4", refine=refine) for _ in range(2))
    for part in (cloud(10, 1), cloud(100, 1), cloud(3, 2), cloud(100, 2)):
        kept.add(part)
        loaded.add(wk.to_device(part))
        loaded.save(tmp_path / "index")
        loaded = pickle.loads(pickle.dumps(wk.load_index(tmp_path / "index", mmap=True)))
    assert_same_index(loaded, kept)
    assert "axes" in kept.__getstate__()
    assert loaded.search(cloud(100, 2)[:9], 1).ids.ravel().tolist()[3:] == list(range(116, 122))


@pytest.mark.parametrize("queries", [1, 100])
def test_a_radius_search_sees_the_distances_of_a_search(queries):
    x = gaussian(500, 384)
    index = filled("flat", x, "cosine", storage="int1")
    _, distances, ids = index.radius_search(x[:queries], 0.1)
    assert ids.tolist() == list(range(queries)) and distances.max() < 1e-5
    assert index.radius_search(x[:queries], np.inf)[2].size == 500 * queries
