"""`kmeans` of sparse rows, against scikit-learn and float64 NumPy on their dense form."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

import wgpukernels as wk
from tests.clustering.support import assert_consistent, assert_follows_scikit_learn, assert_same
from tests.sparse.matrices import messy, zipf
from tests.support import exact, gaussian, unit

slow = pytest.mark.slow
X = zipf(700, 200)
START = X[6:15].toarray()


@pytest.mark.parametrize("profile", ["native", pytest.param("defaults", marks=slow), "tiny"], indirect=True)
def test_it_follows_scikit_learn_in_blocks_of_any_size(profile):
    fit = assert_follows_scikit_learn(X, START, np.random.default_rng(0).random(700))
    assert fit.centers.dtype == np.float32 and fit.n_iter > 3
    for label, centre in enumerate(fit.centers):
        np.testing.assert_array_equal(centre != 0, X[fit.labels == label].toarray().any(axis=0))


@slow
@pytest.mark.parametrize("seed", range(12))
def test_any_shape_follows_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    dim, k, density = int(1500 ** rng.random()), int(40 ** rng.random()), 0.05 ** rng.random()
    x = sparse.random_array((300, dim), density=density, dtype=("f4", "f8")[seed % 2], rng=rng).tocsr()
    start = x[np.diff(x.indptr) > 0][:k].toarray() * 1.01
    assert_follows_scikit_learn(x, start, tol=(0, 1e-4, 1e-2)[seed % 3])


@slow
@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_empty_clusters_take_the_farthest_rows(profile):
    assert_follows_scikit_learn(X, np.vstack([START, np.full(200, 1e3)]))
    fit = wk.kmeans(X, 6, init=np.zeros((6, 200)), max_iter=1)
    np.testing.assert_array_equal(fit.centers[1:], X[np.argsort(-(X**2).sum(axis=1))[:5]].toarray())


@slow
@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_seeds_reach_every_cluster_and_repeat(profile):
    labels = np.append(np.arange(1990) % 5, np.arange(10) % 5 + 5)
    x = zipf(2000, 100) + sparse.csr_array(1000 * np.eye(100, dtype=np.float32)[labels * 9])
    fit = wk.kmeans(x, 10, seed=3)
    assert len(set(zip(labels, fit.labels, strict=True))) == len(set(fit.labels)) == 10
    assert_same(wk.kmeans(x, 10, seed=3), fit)


@slow
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_inertia_is_scikit_learns_from_its_own_starts(init):
    x = zipf(2000, 300, 20)
    ours = [wk.kmeans(x, 20, init=init, seed=seed).inertia for seed in range(4)]
    theirs = [KMeans(20, init=init, n_init=1, random_state=seed).fit(x.toarray()) for seed in range(4)]
    assert np.mean(ours) <= 1.01 * np.mean([each.inertia_ for each in theirs])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cosine_follows_spherical_k_means(dtype):
    """Row 3 is zero. A common column keeps every other row from a tie at distance 1."""
    dense, weights = X.toarray().astype(float), np.arange(700) % 3 + 1.0
    dense[:, 0] = (1 + gaussian(700, 1)[:, 0] ** 2) * dense.any(axis=1)
    rows = dense / np.linalg.norm(dense, axis=1, keepdims=True).clip(1e-9)
    centres = rows[6:15]
    for _ in range(3):
        centres = unit(np.eye(9)[(rows @ centres.T).argmax(axis=1)].T @ (rows * weights[:, None]))
    x = sparse.csr_array((dense * 10.0 ** gaussian(700, 1, 1).clip(-3, 3) ** 3).astype(dtype))
    fit = wk.kmeans(x, 9, metric="cosine", init=x[6:15], max_iter=3, sample_weight=weights)
    assert fit.centers.dtype == dtype and fit.labels[3] == 0
    np.testing.assert_allclose(fit.centers, centres, atol=1e-6)
    assert fit.inertia == pytest.approx(weights @ (1 - (rows @ centres.T).max(axis=1)), rel=1e-5)


@slow
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_zero_row_is_no_seed_under_cosine(init):
    x = sparse.vstack([X[:40], sparse.csr_array((500, 200), dtype="f4")])
    centres = wk.kmeans(x, 12, metric="cosine", init=init, max_iter=0).centers
    np.testing.assert_allclose(np.linalg.norm(centres, axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [pytest.param("f4", 1e4, marks=slow), ("f8", 1.7e9)])
def test_a_large_common_column_costs_no_precision(dtype, offset):
    """As a time does, beside counts of words."""
    dense = X.toarray().astype(dtype)
    dense[:, 77] = offset + gaussian(700, 1)[:, 0].astype(float)
    fit = wk.kmeans(sparse.csr_array(dense), 9, init=dense[6:15], tol=0)
    assert fit.centers.dtype == dtype
    assert_consistent(fit, dense)
    for label, centre in enumerate(fit.centers):
        rows = dense[fit.labels == label]
        means = [math.fsum(column) / len(rows) for column in rows.T]
        np.testing.assert_allclose(centre, means, rtol=np.finfo(dtype).eps, atol=1e-5)


@slow
@pytest.mark.parametrize("power", [-90, 100])
def test_any_scale_gives_the_same_clusters(power):
    fit, scaled = wk.kmeans(X, 7), wk.kmeans(X * np.float32(2.0**power), 7)
    np.testing.assert_array_equal(scaled.labels, fit.labels)
    np.testing.assert_allclose(np.ldexp(scaled.centers, -power), fit.centers, rtol=1e-6, atol=1e-9)


@slow
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_distinct_rows_are_reported(metric):
    x = X[np.arange(120) % 3]
    with pytest.warns(UserWarning, match="only 3 of the 5 clusters have rows; x has only 3 distinct"):
        assert wk.kmeans(x, 5, metric=metric, tol=0).inertia == 0


@slow
def test_a_matrix_of_zeros_is_one_cluster():
    for init in ("k-means++", "random", np.ones((1, 5))):
        fit = wk.kmeans(sparse.csr_array((9, 5)), 1, init=init)
        assert fit.inertia == 0 and fit.centers.shape == (1, 5) and not fit.centers.any()


@slow
def test_blocks_of_zero_rows_count(tiny):
    zeros = sparse.csr_array((900, 200), dtype="f4")
    assert_follows_scikit_learn(sparse.vstack([zeros, X, zeros]), START)


def test_a_start_may_use_columns_that_the_rows_lack():
    start = gaussian(9, 200) / 9
    fit = wk.kmeans(X[:2], 9, init=start, max_iter=0)
    np.testing.assert_array_equal(fit.centers, start)
    np.testing.assert_array_equal(fit.labels, exact(X[:2].toarray(), start, "euclidean").argmin(axis=1))
    assert_consistent(fit, X[:2])


@slow
def test_any_form_gives_the_same_and_is_not_modified():
    x = (X * 4).rint()
    expected = wk.kmeans(x, 5)
    for form in (messy(x), messy(x).tocoo(), x.tocsc(), x.tolil(), x.astype(np.int8)):
        before = pickle.dumps(form)
        assert_same(wk.kmeans(form, 5), expected)
        assert pickle.dumps(form) == before


@slow
def test_a_resident_argument_gives_resident_results():
    fit = wk.kmeans(X, 9, init=wk.to_device(START))
    assert isinstance(fit.centers, wk.DeviceArray) and isinstance(fit.labels, wk.DeviceArray)
    assert_same(fit, wk.kmeans(X, 9, init=START))


@slow
def test_unused_columns_take_no_room_beside_the_centres():
    spread = sparse.csr_array((X.data, X.indices * 80_000, X.indptr), (700, 2**24))
    expected = wk.kmeans(X, 2)
    tracemalloc.start()
    fit = wk.kmeans(spread, 2, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * fit.centers.nbytes
    np.testing.assert_array_equal(fit.centers[:, : 200 * 80_000 : 80_000], expected.centers)


@slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_most_columns_in_one_long_row(dtype):
    x = sparse.random_array((12, 2**20), density=1e-4, dtype=dtype, rng=0)
    x = sparse.vstack([x, gaussian(1, 2**20).astype(dtype) ** 2 + 1], format="csr")
    fit = wk.kmeans(x, 2)
    assert np.bincount(fit.labels)[fit.labels[-1]] == 1
    assert_consistent(fit, x)
    np.testing.assert_allclose(fit.centers[fit.labels[0]], x[:12].mean(axis=0), rtol=1e-6)
    np.testing.assert_array_equal(fit.centers[fit.labels[-1]], x[-1].toarray())
    mean = unit(x.toarray().astype(float)).sum(axis=0, keepdims=True)
    np.testing.assert_allclose(wk.kmeans(x, 1, metric="cosine").centers, unit(mean), rtol=1e-4)


@slow
def test_the_most_centres():
    x, centres = zipf(20, 8, 3), gaussian(2**17, 8)
    fit = wk.kmeans(x, len(centres), init=centres, max_iter=0)
    np.testing.assert_array_equal(fit.labels, exact(x.toarray(), centres, "euclidean").argmin(axis=1))


@slow
def test_rows_past_the_budget_stream(open_device, monkeypatch):
    x = zipf(30_000, 300, 30)
    x = x + sparse.csr_array(([1e4], ([17_000], [5])), x.shape, dtype="f4")
    expected = wk.kmeans(x, 9, init=x[6:15], max_iter=2)
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(x.data.nbytes))
    open_device()
    fit = wk.kmeans(x, 9, init=x[6:15], max_iter=2)
    np.testing.assert_array_equal(fit.labels, expected.labels)
    np.testing.assert_allclose(fit.centers, expected.centers, rtol=1e-6, atol=1e-5)
    seeded = wk.kmeans(x, 10, max_iter=0)
    assert_consistent(seeded, x)
    assert np.bincount(seeded.labels)[seeded.labels[17_000]] == 1


def with_value(value, dtype=np.float32):
    x = X.astype(dtype)
    x.data[x.indptr[601]] = value
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"k": 701}, "k is 701, and x has only 700 rows"),
        ({"x": sparse.csr_array((0, 3))}, "x must have columns, and 1 to"),
        ({"x": with_value(np.nan)}, "row 601 of x holds NaN or inf"),
        ({"x": with_value(np.inf), "metric": "cosine"}, "row 601 of x holds NaN or inf"),
        ({"x": with_value(1e39, float)}, "past float32"),
        ({"x": with_value(9.97e36)}, "may hold a fill value"),
        ({"x": X.astype(float) * 1e-50}, "scale it up"),
        ({"x": sparse.csr_array((9, 3)), "metric": "cosine"}, "none has a direction"),
        ({"init": X[:3]}, r"init must have shape \(2, 200\)"),
        ({"x": sparse.eye_array(2**20 + 1)}, "non-zeros in 1,048,577 columns, and the limit is 1,048,576"),
        ({"x": sparse.eye_array(2, 2**50)}, "the centres are dense"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        wk.kmeans(**{"x": X, "k": 2, **changes})


def test_too_many_centres_are_refused_at_once(tiny):
    with pytest.raises(ValueError, match=r"k is 90, and the limit for non-zeros in \d+ columns is 24"):
        wk.kmeans(X, 90)
