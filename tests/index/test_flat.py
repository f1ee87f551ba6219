from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_follows_a_dictionary, assert_nearest, gaussian, nearest

STORAGES = ["float32", "float16"]


def filled(x, metric="euclidean", ids=None, **options):
    index = wk.FlatIndex(x.shape[1], metric, **options)
    index.add(x, ids)
    return index


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_search_and_get(profile, metric, storage):
    x, queries = gaussian(3000, 27), gaussian(40, 27, 1)
    x[5] = 0
    ids = np.random.default_rng(0).permutation(3000) * 2**40
    index, stored = filled(x, metric, ids, storage=storage), x.astype(storage)
    assert (len(index), index.dim, index.metric, index.storage) == (3000, 27, metric, storage)
    np.testing.assert_array_equal(index.get(ids[[9, 2999, 9, 0]]), stored[[9, 2999, 9, 0]])
    np.testing.assert_array_equal(index.get(ids[7]), stored[7])
    for count in (2, 40):
        assert_nearest(index.search(queries[:count], 5), queries[:count], stored, metric, ids)
        allowed = index.search(wk.to_device(queries[:count]), 5, allow=[*ids[1::2], 3])
        assert_nearest(allowed, queries[:count], stored[1::2], metric, ids[1::2])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_queries_one_at_a_time(profile, metric):
    x, queries = gaussian(20_000, 6), gaussian(24, 6, 1)
    index = filled(x, metric)
    for removed in ([], range(0, 20_000, 3)):
        index.remove(removed)
        with pytest.raises(ValueError, match="row 0 of q holds NaN"):
            index.search(np.full(6, np.nan), 4)
        for k in (4, 300, 4):
            with ThreadPoolExecutor(3) as pool:
                found = list(pool.map(index.search, queries, [k] * len(queries)))
            np.testing.assert_array_equal(np.swapaxes(found, 0, 1), index.search(queries, k))


def test_agrees_with_faiss():
    x, queries = gaussian(5000, 32), gaussian(50, 32, 1)
    np.testing.assert_array_equal(filled(x).search(queries, 10).ids, faiss.knn(queries, x, 10)[1])


@pytest.mark.parametrize("storage", STORAGES)
def test_random_changes_match_a_dictionary(profile, storage):
    index = wk.FlatIndex(10, storage=storage)
    assert_follows_a_dictionary(index, steps=40, odds=[0.4, 0.3, 0.2, 0.1], octaves=11, id_range=3000)


def test_default_ids_continue_from_the_largest_ever_used():
    index, x = wk.FlatIndex(2), gaussian(3, 2)
    assert index.add(x).tolist() == [0, 1, 2]
    assert index.add(x[0], 50).tolist() == [50]
    index.remove(50)
    index.compact()
    assert index.add(x[:2]).tolist() == [51, 52]
    index.add(x[0], 2**63 - 1)
    assert index.add(x[:0]).tolist() == []
    with pytest.raises(ValueError, match="pass ids="):
        index.add(x)


def test_few_rows_leave_places_missing():
    index, x = wk.FlatIndex(4), gaussian(5, 4)
    assert_nearest(index.search(x, 8), x, x[:0])
    index.add(x)
    assert_nearest(index.search(x, 8), x, x)
    assert_nearest(index.search(x, 8, allow=[]), x, x[:0])
    assert index.search(x[3], 3, allow={3, 77}).ids.tolist() == [3, -1, -1]
    index.remove(range(5))
    assert_nearest(index.search(x, 8), x, x[:0])


def test_size():
    x = gaussian(4096, 64)
    index = filled(x)
    assert x.nbytes <= index.nbytes < 1.2 * x.nbytes
    assert filled(x, storage=np.float16).nbytes < 0.6 * index.nbytes
    index.remove(np.arange(3072))
    index.compact()
    assert index.nbytes < 0.3 * x.nbytes


@pytest.mark.parametrize("host_copy", ["1", "0"])
def test_float16_rounds_as_numpy_does(host_copy, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)  # without it, `get` shows the device's rows
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    between = (halves[1:] + halves[:-1]) / 2
    x = np.stack([halves[1:], between, -np.nextafter(between, 0), np.nextafter(between, np.inf), -between], 1)
    np.testing.assert_array_equal(filled(x, storage="float16").get(range(len(x))), x.astype(np.float16))


@pytest.mark.parametrize("first", [1, 100])
@pytest.mark.parametrize("offset", [1e9, 10**12])
def test_a_common_offset_costs_no_precision(offset, first):
    x = np.random.default_rng(0).integers(0, 1000, (300, 4)) + offset
    index = filled(x[:first])
    index.add(x[first:])
    np.testing.assert_array_equal(index.get(range(300)), x)
    np.testing.assert_array_equal(index.search(x[:9], 4).ids, nearest(x[:9], x, 4))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("first", [[[20_000.0, 1]], [[40_000.0, 1]], [[1000.0, row] for row in range(64)]])
def test_a_shift_that_would_spoil_later_rows_is_given_up(storage, first):
    index, later = filled(np.array(first), storage=storage), np.array([[0.1, 1], [3, 1], [-30_000, 1]], "f4")
    ids = index.add(wk.to_device(later))
    np.testing.assert_array_equal(index.get(ids), later.astype(storage))
    np.testing.assert_array_equal(index.get(range(len(first))), first)
    np.testing.assert_array_equal(index.search(later, 1).ids[:, 0], ids)


def test_a_shift_that_the_stored_rows_need_is_kept():
    x = gaussian(64, 2).astype(np.float64) + 1e9
    index = filled(x, storage="float16")
    before = index.get(range(64))
    with pytest.raises(ValueError, match=r"row 1 of x is far from 1000000\d+.* in column 0"):
        index.add([x[0], [5, 1e9]])
    np.testing.assert_array_equal(index.get(range(64)), before)
    index.remove(range(64))
    assert index.get(index.add([5, 6])).tolist() == [[5, 6]]


def test_dense_rows_are_not_merged_by_a_stray_one():
    x = 1.7e9 + np.arange(10_000.0)[:, None]
    index = filled(x)
    assert index.get(index.add([5.0])).tolist() == [[5]]
    assert index.search(x[500], 3).ids.tolist() == [500, 499, 501]


def test_few_first_rows_show_an_offset_that_float16_needs():
    x = gaussian(64, 8).astype(np.float64) + 5000
    index = filled(x[:3], storage="float16")
    index.add(x[3:])
    np.testing.assert_allclose(index.get(range(64)) - x, 0, atol=0.002)


def test_a_shift_takes_any_dtype_and_refuses_overflow():
    index = filled(2**60 + np.array([[100], [0], [1024]]))
    for query in ([2**60], [2.0**60]):
        assert index.search(query, 3).distances.tolist() == [0, 100, 1024]
    with pytest.raises(ValueError, match="past float32"):
        filled(np.array([[1e308]])).search([-1e308], 1)


def test_ids_in_any_collection():
    index, names = wk.FlatIndex(1), {7: "a", 9: "b"}
    index.add([[0], [1]], names.keys())
    assert index.search([1], 2, allow=names.keys()).ids.tolist() == [9, 7]
    assert index.get(np.array([9], object)).tolist() == [[1]]


def test_ordinary_float64_is_not_shifted():
    x = gaussian(50, 4)
    index = wk.FlatIndex(4)
    for row in x:
        index.add(row.tolist())
    assert index.get(0).dtype == np.float32
    np.testing.assert_array_equal(index.get(range(50)), x)


def test_a_failed_call_changes_nothing(tiny):
    x = gaussian(6000, 8)
    index = filled(x[:100], "cosine", storage="float16")

    def spoilt(value):
        return np.concatenate([x, np.full((1, 8), value)])

    for call, error, message in [
        (lambda: index.add(spoilt(np.nan)), ValueError, "row 6000 of x holds NaN or inf"),
        (lambda: index.add(wk.to_device(spoilt(np.inf))), ValueError, "row 6000 of x holds NaN or inf"),
        (lambda: index.add(spoilt(65_520), range(6001), replace=True), ValueError, "row 6000.*float16"),
        (lambda: index.add(spoilt(1e-6)), ValueError, "row 6000 of x is too small"),
        (lambda: index.add(spoilt(1e-60)), ValueError, "row 6000 of x is too small"),
        (lambda: index.add(spoilt(1e60)), ValueError, "past float32"),
        (lambda: index.add(x[:2], [500, 7]), ValueError, "id 7 already; pass replace=True"),
        (lambda: index.add(x[:2], [500, 500]), ValueError, "id 500 appears more than once"),
        (lambda: index.add(x[:2], [500]), ValueError, "each of the 2 rows of x, got 1"),
        (lambda: index.add(x[0], -1), ValueError, "got -1"),
        (lambda: index.add(x[0], 2**63), ValueError, "2\\*\\*63 - 1, got 9223372036854775808"),
        (lambda: index.add(x[0], [1.5]), TypeError, "integers"),
        (lambda: index.add(x[:, :7]), ValueError, r"\(n, 8\), got \(6000, 7\)"),
        (lambda: index.remove([3, 100]), ValueError, "no id 100"),
        (lambda: index.get([100]), ValueError, "no id 100"),
        (lambda: index.search(spoilt(np.nan)[-2:], 1), ValueError, "row 1 of q holds NaN"),
        (lambda: wk.FlatIndex(8, storage="int3"), ValueError, "'float32' or 'float16'"),
        (lambda: wk.FlatIndex(8, "cityblock"), ValueError, "metric must be one of"),
        (lambda: wk.FlatIndex(10**6), ValueError, "limit"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert len(index) == 100
    assert index.add(x[100]).tolist() == [100]
    assert_nearest(index.search(x[:5], 200), x[:5], x[:101].astype(np.float16), "cosine")


def test_threads_add_and_search_at_once():
    index, x = wk.FlatIndex(16), gaussian(800, 16)

    def work(rows):
        ids = index.add(rows)
        np.testing.assert_array_equal(index.search(rows, 1).ids[:, 0], ids)
        index.remove(ids[0])
        index.compact()
        np.testing.assert_array_equal(index.get(ids[1:]), rows[1:])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.split(x, 40)))
    assert len(index) == 760
