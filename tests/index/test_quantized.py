"""int8, int4 and int1 storage, against float64 distances to the rows that were added."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import assert_copy_is_the_devices
from tests.support import (
    KINDS,
    assert_connected,
    assert_same_index,
    cone,
    exact,
    filled,
    gaussian,
    nearest,
    recall,
    unit,
)

DIM = 100
# The least relative errors of normal values: in 255 levels up to the peak, in 16 even ones, and as signs.
ERRORS = {"int8": 0.0066, "int4": 0.107, "int1": 0.603}
RECALLS = {"int8": 0.98, "int4": 0.88, "int1": 0.5}
X, QUERIES = cone(2000, DIM), cone(70, DIM, 1)


def by_id(found):
    return np.take_along_axis(found.distances, np.argsort(found.ids), 1)


@pytest.mark.parametrize("storage", ERRORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_estimates_are_unbiased_and_as_close_as_the_bits_allow(storage, metric):
    index, queries = filled("flat", X, metric, storage=storage), QUERIES[:20]
    errors = by_id(index.search(queries, len(X))) ** (2 if metric == "euclidean" else 1)
    errors -= exact(queries, X, metric.replace("euclidean", "sqeuclidean"))
    rows = unit(X) if metric == "cosine" else X
    spread = np.square(rows - rows.mean(axis=0)).sum(axis=1).mean() * (2 if metric == "euclidean" else 1)
    expected = spread * ERRORS[storage] / np.sqrt((1 - ERRORS[storage] ** 2) * DIM)
    assert errors.std() < 1.1 * expected and abs(errors.mean()) < 0.1 * expected


@pytest.mark.parametrize("storage", ERRORS)
@pytest.mark.parametrize("in_bytes", [False, True])
def test_a_batch_finds_what_each_query_does(storage, in_bytes, tune, launches):
    tune(int8_prefilter=in_bytes)
    index = filled("flat", X, "cosine", storage=storage)
    found = index.search(QUERIES, 10)
    assert launches["prefilter"] and recall(found.ids, nearest(QUERIES, X, 10, "cosine")) >= RECALLS[storage]
    for number in range(0, 70, 7):
        np.testing.assert_array_equal(index.search(QUERIES[number], 10), [each[number] for each in found])


@pytest.mark.parametrize(
    ("storage", "metric", "in_bytes"),
    [("int8", "dot", False), ("int4", "cosine", True), ("int1", "euclidean", False)],
)
def test_a_graph_finds_what_a_scan_does(storage, metric, in_bytes, tune, walk_only):
    tune(int8_prefilter=in_bytes)
    x = np.vstack([X[:800], X[:1].repeat(50, 0)])
    graph, flat = (filled(kind, x, metric, storage=storage) for kind in ("hnsw", "flat"))
    assert_connected(graph)
    assert_copy_is_the_devices(graph)
    found, estimates = graph.search(QUERIES, 10, ef=100), by_id(flat.search(QUERIES, len(x)))
    assert recall(found.ids, np.argsort(estimates, kind="stable")[:, :10]) >= 0.95
    # A walk also rounds its query to int8.
    assert (
        np.abs(found.distances - np.take_along_axis(estimates, found.ids, 1)).max() < 0.02 * estimates.std()
    )


@pytest.mark.parametrize("storage", ERRORS)
@pytest.mark.parametrize("dim", [1, 2, 17, 384, 4100])
def test_any_width_comes_back_and_finds_itself(storage, dim):
    x = gaussian(40, dim) * np.logspace(-1, 1, 40, dtype=np.float32)[:, None]
    x[1, 1:] = 0  # a rotation must spread even one value
    index = filled("flat", x, storage=storage)
    lengths = np.linalg.norm(x, axis=1)
    assert (np.linalg.norm(index.get(range(40)) - x, axis=1) < 1.7 * ERRORS[storage] * lengths).all()
    assert (by_id(index.search(x, 40)).diagonal() < 3e-3 * lengths).all()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "storage"), [("flat", "int8"), ("hnsw", "int1")])
def test_the_longest_rows_stay_within_the_loop_budget(kind, storage):
    x = gaussian(6, 131_072)
    found = filled(kind, x, "cosine", storage=storage).search(x, 6)
    np.testing.assert_allclose(by_id(found), exact(x, x, "cosine"), atol=0.03 * ERRORS[storage])


@pytest.mark.parametrize(("storage", "share"), [("int8", 0.27), ("int4", 0.15), ("int1", 0.05)])
def test_memory(storage, share):
    x = gaussian(1100, 384)
    assert filled("flat", x, storage=storage, refine="float16").nbytes <= share * filled("flat", x).nbytes


@pytest.mark.parametrize("host_copy", ["1", "0"])
@pytest.mark.parametrize("kind", KINDS)
def test_changes_filters_and_files_keep_the_codes(kind, host_copy, profile, monkeypatch, tmp_path):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    rows = 1000 if kind == "flat" else 200
    x, ids = X[:rows], np.arange(rows)
    index, twin = (
        filled(kind, form(x[:150]), "cosine", storage="int4") for form in (wk.to_device, np.float64)
    )
    assert_same_index(index, twin)
    index.add(x[150:-1])
    index.add(x[-1])
    stored, before = index.get(ids), by_id(index.search(QUERIES, 2000))[:, -rows:]
    index.remove(ids[:20])
    index.save(tmp_path / "index")
    copies = [wk.load_index(tmp_path / "index"), pickle.loads(pickle.dumps(index)), index]
    assert_same_index(copies[0], index)
    index.compact()
    for copy in copies:
        np.testing.assert_array_equal(copy.get(ids[20:]), stored[20:])
        found = copy.search(wk.to_device(QUERIES), 5, allow=ids[::10])
        np.testing.assert_array_equal(
            found.ids, 20 + 10 * np.argsort(before[:, 20::10], kind="stable")[:, :5]
        )


@pytest.mark.parametrize("storage", ERRORS)
@pytest.mark.parametrize("first", [1, 500])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_later_rows_do_not_suffer_from_earlier_ones(storage, first, scale):
    later, queries = (scale * (each - X.mean(axis=0)) for each in (X, QUERIES[:30]))
    index = filled("flat", gaussian(first, DIM) + 50, storage=storage)
    ids = index.add(later)
    assert (
        recall(index.search(queries, 10, allow=ids).ids, ids[nearest(queries, later, 10)]) >= RECALLS[storage]
    )


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e3), (np.float64, 1e9)])
def test_an_offset_costs_nothing(dtype, offset):
    x, queries = (each.astype(dtype) + dtype(offset) for each in (X, QUERIES[:30]))
    index = filled("flat", x, storage="int8")
    assert recall(index.search(queries, 10).ids, nearest(queries, x, 10)) >= RECALLS["int8"]
    assert np.abs(index.get(range(2000)) - x).max() < 0.05


def test_cosine_takes_any_scale_and_zero_rows():
    x = X[:100] * np.float32([1e20, 1e-25, 1, 1] * 25)[:, None]
    x[3] = 0
    index = filled("flat", x, "cosine", storage="int8")
    expected = np.nan_to_num(exact(x, x, "cosine"), nan=1)
    np.testing.assert_allclose(by_id(index.search(x, 100)), expected, atol=2e-3)
    np.testing.assert_allclose(by_id(index.search(x * np.float64(1e200), 100)), expected, atol=2e-3)
    assert (np.abs(index.get(range(100)) - x) <= 0.01 * np.abs(x).max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("value", "text"), [(np.nan, "NaN or inf"), (np.inf, "NaN or inf"), (1e30, "9e.15")])
def test_bad_values_are_refused(kind, value, text):
    index, bad = KINDS[kind](DIM, storage="int1"), QUERIES.copy()
    bad[41, 7] = value
    with pytest.raises(ValueError, match=f"row 41 of x.*{text}"):
        index.add(bad)
    assert index.search(QUERIES[0], 2).ids.tolist() == [-1, -1]
    index.add(X[: 2000 if kind == "flat" else 100])
    for queries, row in ((bad, "41"), (bad[41], "[07]")):
        with pytest.raises(ValueError, match=f"{row}.*{text}"):
            index.search(queries, 2)


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_rows_too_small_to_square_are_refused(metric):
    with pytest.raises(ValueError, match="too small to square"):
        filled("flat", X * np.float32(1e-25), metric, storage="int8")


def test_a_placeholder_of_zeros_leaves_the_axis_open():
    index = filled("flat", np.zeros((1, DIM)), storage="int4")
    index.add(X + 30)
    np.testing.assert_array_equal(
        index.get(range(1, 2001)), filled("flat", X + 30, storage="int4").get(range(2000))
    )
    assert not index.get(0).any()


@pytest.mark.parametrize(
    ("name", "text"), [("axis", "norm nan"), ("vectors", "a scale that no index writes")]
)
def test_a_saved_scale_or_axis_must_be_finite(name, text):
    state = filled("flat", X[:5], storage="int8").__getstate__()
    state[name] = state[name].copy()
    state[name].view(np.float32)[..., -1] = np.nan
    with pytest.raises(ValueError, match=text):
        object.__new__(wk.FlatIndex).__setstate__(state)


def test_faiss_gets_the_decoded_rows():
    index = filled("hnsw", X[:200], "cosine", storage="int4")
    np.testing.assert_allclose(index.to_faiss().reconstruct_n(), unit(index.get(range(200))), atol=1e-6)
