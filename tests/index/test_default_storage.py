"""With `storage=None`, an index answers as `knn` does, and no addition changes a stored row."""

import json
import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import KINDS, ROOT, assert_nearest, assert_same_index, filled, gaussian, sites, unit

EPOCH = 1_712_345_678


def places():
    """Latitudes and longitudes in Paris and in Sydney, about 10 m apart."""
    cities = np.repeat([[48.8566, 2.3522], [-33.8688, 151.2093]], 60, axis=0)
    return cities + np.random.default_rng(0).uniform(0, 1e-4, cities.shape)


FINE = {
    "times after a zero": np.r_[0, 1.7e9 + np.arange(99.0)][:, None],
    "whole times": EPOCH + np.arange(100)[:, None],
    "places": places(),
    "metres": sites()[::20],
    "a unit square": 0.5 + gaussian(100, 2).astype(float) * 1e-9,
    "a time among features": np.c_[gaussian(100, 39), 1.7e9 + np.arange(100.0) * 50],
    "places among features": np.c_[places(), np.zeros((120, 38))],
    "a common offset": gaussian(100, 40).astype(float) + 1e6,
}


def assert_kept(index, x):
    assert index.storage == "float64"
    np.testing.assert_array_equal(index.get(index.ids), x)
    assert_nearest(index.search(x, 2), x, x)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FINE)
def test_rows_that_float32_would_blur_are_kept(kind, name):
    assert_kept(filled(kind, FINE[name]), FINE[name])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["times after a zero", "places", "a time among features"])
def test_one_row_at_a_time_and_after_a_load(kind, name):
    x = FINE[name][:70:7]
    index = KINDS[kind](x.shape[1])
    for row in x:
        index.add(row)
        index = pickle.loads(pickle.dumps(index))
    assert_kept(index, x)


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_addition_widens_the_rows_and_changes_none(profile, kind):
    first, later = gaussian(300, 2), places()
    first[200:] = first[:100]
    index = filled(kind, first)
    index.remove([5])
    assert index.storage == "float32"
    index.add(np.vstack([later, first[:1]]))
    x, ids = np.vstack([first, later, first[:1]]), index.ids
    np.testing.assert_array_equal(index.get(ids), x[ids])
    assert_nearest(index.search(x[::9], 3), x[::9], x[ids], ids=ids)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", [None, "float32", "float64"])
def test_a_far_row_changes_no_stored_one(kind, storage):
    times = EPOCH + np.arange(4)[:, None]
    index = filled(kind, times, storage=storage)
    index.add([0])
    kept = times if storage in (None, "float64") else times.astype(np.float32)
    np.testing.assert_array_equal(index.get(range(5)), np.vstack([kept, [0]]))


@pytest.mark.parametrize("kind", KINDS)
def test_embeddings_stay_float32(kind):
    x = unit(gaussian(100, 48))
    plain = filled(kind, x)
    from_json = np.array(json.loads(json.dumps(x.astype(float).round(8).tolist())))
    pixels = np.random.default_rng(0).integers(0, 256, x.shape)
    for rows in (from_json, gaussian(100, 48).astype(float) * np.pi, pixels, pixels / 255):
        index = filled(kind, rows)
        assert (index.storage, index.nbytes) == ("float32", plain.nbytes)
        index.add(rows[0] * 0 + 0.1)
        assert index.storage == "float32" and index.search(rows[7], 1).distances == 0


def test_long_rows_that_lie_close_together_are_no_embeddings():
    close = gaussian(1, 40, 1) + gaussian(100, 40).astype(float) * 1e-7
    steps = np.c_[30 + np.arange(60) * 1e-7, np.eye(15)[np.arange(60) % 3]]
    for x in (close, steps, np.vstack([close[:1] * 0, close / 100 + gaussian(1, 40, 2)])):
        assert_kept(filled("flat", x), x)
    index = filled("flat", close[:1].astype(np.float32))
    for row in close[1:5]:
        index.add(row)
    np.testing.assert_array_equal(index.get(range(1, 5)), close[1:5])


@pytest.mark.parametrize("kind", KINDS)
def test_one_time_among_many_embeddings_is_kept(kind):
    x = gaussian(400, 16).astype(float) / 3
    x[101, 5] = EPOCH + 0.25
    index = filled(kind, x)
    assert index.storage == "float64" and index.ids.tolist() == list(range(400))
    np.testing.assert_array_equal(index.get(index.ids), x)


def test_near_copies_among_embeddings_stay_float32():
    x = unit(gaussian(50, 48).astype(float))
    index = filled("flat", x)
    index.add([x[20], x[20] + 1e-9])
    assert index.storage == "float32" and index.search([x[0], x[0] + 1e-6], 1).distances[0] == 0


def test_float16_takes_ordinary_rows_one_at_a_time():
    x, index = np.random.default_rng(0).random((40, 8)) * 1000, wk.FlatIndex(8, storage="float16")
    for row in x:
        index.add(row)
    np.testing.assert_array_equal(index.get(index.ids), x.astype(np.float16))


@pytest.mark.parametrize("kind", KINDS)
def test_queries_keep_their_precision_against_float32_rows(kind):
    x = (1.7e9 + 256 * np.arange(100.0))[:, None]
    index = filled(kind, x)
    assert index.storage == "float32" and index.search(x[3], 1).distances == 0
    for queries in (x[3:4] + 30, x + 30):
        assert_nearest(index.search(queries, 2), queries, x)
    assert index.search(x[3] + 30, 1).distances == 30
    assert index.radius_search(x[3] + 30, 29)[2].size == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_named_float32_rounds_also_after_a_load(kind):
    index = pickle.loads(pickle.dumps(filled(kind, gaussian(3, 2), storage="float32")))
    index.add(places())
    assert index.storage == "float32"
    np.testing.assert_array_equal(index.get(range(3, 123)), places().astype(np.float32))


@pytest.mark.parametrize("kind", KINDS)
def test_times_in_nanoseconds(kind):
    times = (EPOCH * 10**9 + 1 + 3 * np.arange(6))[:, None]
    index = KINDS[kind](1)
    for row in times:
        index.add(row)
    assert index.search(times[4] + 1, 2).distances.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"row 0 of x is far from 17123456780+1 in column 0"):
        index.add([5])
    assert index.search(times, 1).ids.ravel().tolist() == list(range(6))


@pytest.mark.parametrize("kind", KINDS)
def test_a_refused_addition_does_not_widen(kind):
    index = filled(kind, gaussian(50, 2))
    before = pickle.loads(pickle.dumps(index))
    with pytest.raises(ValueError, match="row 1 of x holds NaN"):
        index.add([[0.1, 0.2], [np.nan, 0]])
    assert_same_index(index, before)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_index_with_a_shift_takes_far_rows(kind):
    """It was made with default arguments, of the times below."""
    times = EPOCH + np.arange(40)[:, None]
    index = wk.load_index(ROOT / f"tests/fixtures/0a70d42/times-{kind}.npz")
    assert index.storage == "float32"
    assert_nearest(index.search(times + 0.25, 2), times + 0.25, times)
    index.add([[0], [0.5]])
    assert_kept(index, np.vstack([times, [[0], [0.5]]]))


@pytest.mark.parametrize("name", ["float16", "int8"])
def test_a_saved_shift_in_a_named_type_refuses_far_rows(name):
    times = EPOCH + np.arange(40)[:, None]
    index = wk.load_index(ROOT / f"tests/fixtures/0a70d42/times-{name}.npz")
    with pytest.raises(ValueError, match=f"row 0 of x is far from {EPOCH} in column 0.* {name} cannot"):
        index.add([0])
    index.add([EPOCH + 40])
    np.testing.assert_allclose(index.get(index.ids).ravel() - EPOCH, np.arange(41), atol=1e-3)
    assert index.search(times, 1).ids.ravel().tolist() == list(range(40))


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
@pytest.mark.parametrize("options", [{"storage": "float16"}, {"storage": "int8", "refine": "float16"}])
def test_rows_that_float16_would_make_zero_are_refused(metric, options):
    index = wk.FlatIndex(8, metric, **options)
    with pytest.raises(ValueError, match="too small for float16; scale the rows up"):
        index.add(gaussian(50, 8) * 1e-9)
    index.add(np.vstack([gaussian(5, 8), gaussian(1, 8) * 1e-9]))
    assert len(index) == 6


@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_an_empty_list_adds_nothing(metric):
    index = wk.FlatIndex(8, metric)
    assert index.add([], ids=[]).size == index.add([]).size == len(index) == 0
