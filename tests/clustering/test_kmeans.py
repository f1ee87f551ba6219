"""`kmeans`, against scikit-learn and float64 NumPy."""

import math
import pickle
import time

import numpy as np
import pytest
from sklearn.cluster import KMeans

import wgpukernels as wk
from tests.clustering.support import assert_consistent, assert_follows_scikit_learn, assert_same
from tests.support import cone, exact, far_clusters, gaussian, sites, unit
from wgpukernels.clustering.dense_data import DenseData


def blobs(rows, dim, count=12, seed=0):
    return gaussian(rows, dim, seed) + 3 * gaussian(count, dim, seed + 1)[np.arange(rows) % count]


def test_it_follows_scikit_learn_in_blocks_of_any_size(profile):
    x = blobs(1500, 37)
    fit = assert_follows_scikit_learn(x, x[:20], np.random.default_rng(0).random(len(x)))
    assert fit.centers.dtype == np.float32 and fit.labels.dtype == np.int64 and fit.n_iter > 3


@pytest.mark.parametrize(
    ("dim", "k", "dtype", "options"),
    [
        (1, 1, "f4", {}),
        (3, 8, "f4", {"tol": 0}),
        (2, 9, "f8", {"tol": 1e-2}),
        (132, 70, "f4", {"max_iter": 2}),
        (5, 3, "i8", {}),
    ],
)
def test_it_stops_when_scikit_learn_does(dim, k, dtype, options):
    x = (blobs(1000, dim) * (100 if dtype == "i8" else 1)).astype(dtype)
    fit = assert_follows_scikit_learn(x, x[:k] * 1.01, **options)
    assert fit.centers.dtype == ("f4" if dtype == "f4" else "f8")


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
def test_a_replayed_step_labels_every_portion(place, tiny, launches):
    x = blobs(500, 100)
    fit = wk.kmeans(place(x), 12, init=x[:12], max_iter=3, tol=0)
    assert launches["labels"] == launches["assign"] > 1  # so one pass was planned, in several portions
    assert type(fit.labels) is type(place(x))
    np.testing.assert_array_equal(fit.labels, exact(x, np.asarray(fit.centers), "euclidean").argmin(axis=1))


def test_many_centres_take_several_launches(launches):
    x, centres = gaussian(300, 3), gaussian(4500, 3, 1)
    centres[4000:4100] = centres[:100]
    fit = wk.kmeans(x, len(centres), init=centres, max_iter=0)
    np.testing.assert_array_equal(fit.labels, exact(x, centres, "euclidean").argmin(axis=1))
    assert launches["assign"] == 3 and fit.n_iter == 0


def test_rows_too_long_for_a_panel_need_no_shortlist(tiny, launches):
    x = blobs(100, 200)
    assert_follows_scikit_learn(x, x[:20], max_iter=2)
    assert not launches["shortlist"]


@pytest.mark.parametrize("x", [cone(1500, 100), gaussian(1500, 100).round(), far_clusters(1500, 30)], ids=len)
def test_int8_gives_the_same_bits(tune, x):
    tune(int8_prefilter=False)
    expected = wk.kmeans(x, 70, init=x[:70], max_iter=3, tol=0)
    tune(int8_prefilter=True)
    assert_same(wk.kmeans(x, 70, init=x[:70], max_iter=3, tol=0), expected)
    assert_consistent(expected, x)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_centres_move_to_their_means(dtype):
    x = blobs(60, 4099, 3).astype(dtype)
    assert_follows_scikit_learn(x, x[:3])
    means = unit(x.astype(float)).reshape(20, 3, -1).sum(axis=0)
    np.testing.assert_allclose(wk.kmeans(x, 3, metric="cosine", init=x[:3]).centers, unit(means), atol=1e-7)


def test_ties_go_to_the_first_centre():
    x, centres = gaussian(500, 4).round(), gaussian(100, 4, 1).round()
    fit = wk.kmeans(x, 100, init=centres, max_iter=0)
    np.testing.assert_array_equal(fit.labels, exact(x, centres, "sqeuclidean").argmin(axis=1))
    np.testing.assert_array_equal(fit.centers, centres)


@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_seeds_reach_every_cluster_and_repeat(profile):
    """Some clusters have one row in a thousand."""
    labels = np.append(np.arange(1990) % 5, np.arange(10) % 5 + 5)
    x = gaussian(len(labels), 9) + 1000 * gaussian(10, 9, 1)[labels]
    fit = wk.kmeans(x, 10, seed=3)
    assert len(set(zip(labels, fit.labels, strict=True))) == len(set(fit.labels)) == 10
    assert_same(wk.kmeans(x, 10, seed=3), fit)
    assert not np.array_equal(wk.kmeans(x, 10, seed=2**70).labels, fit.labels)


def test_seeds_are_drawn_by_weight():
    """With one seed there are two candidates. The row at 0 wins unless both are the other."""
    x, weights = np.zeros((1500, 1), np.float32), np.zeros(1500)
    x[1400], weights[[3, 700, 1400]] = 1, [3, 3, 4]
    draws = [wk.kmeans(x, 1, max_iter=0, sample_weight=weights, seed=seed).centers for seed in range(200)]
    assert np.mean(draws) == pytest.approx(0.4**2, abs=0.07)


def test_inertia_is_scikit_learns_from_its_own_starts():
    x = cone(2000, 32)
    ours = [wk.kmeans(x, 30, seed=seed).inertia for seed in range(3)]
    theirs = [KMeans(30, random_state=seed).fit(x).inertia_ for seed in range(3)]
    assert np.mean(ours) <= 1.01 * np.mean(theirs)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_the_best_start_is_kept(init):
    x = blobs(600, 2, 30)
    fits = [wk.kmeans(x, 20, init=init, n_init=count, max_iter=2, seed=1) for count in (1, 2, 6)]
    assert fits[0].inertia >= fits[1].inertia >= fits[2].inertia and fits[0].inertia > fits[2].inertia
    assert_consistent(fits[2], x)


def test_weights_count_as_repeats_and_zero_as_absence():
    x, counts = blobs(400, 5), np.arange(400) % 4
    x[::4] += 1000
    repeated = wk.kmeans(np.repeat(x, counts, axis=0), 3, init=x[1:4], tol=0)
    for scale in (1, 1e-200):
        fit = wk.kmeans(x, 3, init=x[1:4], tol=0, sample_weight=counts * scale)
        np.testing.assert_allclose(fit.centers, repeated.centers, atol=1e-5)
        assert fit.inertia / scale == pytest.approx(repeated.inertia, rel=1e-6)
    for init in ("k-means++", "random", np.vstack([x[1:3], x[:1]])):
        assert np.abs(wk.kmeans(x, 3, init=init, sample_weight=counts).centers).max() < 100


@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_empty_clusters_take_the_farthest_rows(profile):
    x = blobs(1200, 3)
    assert_follows_scikit_learn(x, np.vstack([x[:11], [[1e6] * 3]]))
    fit = wk.kmeans(x, 12, init=np.zeros((12, 3)), max_iter=1)
    np.testing.assert_array_equal(fit.centers[1:], x[np.argsort(-(x**2).sum(axis=1))[:11]])


@pytest.mark.parametrize("init", ["k-means++", "random", gaussian(5, 3, 9)], ids=len)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_distinct_rows_are_reported(metric, init):
    x = np.tile(gaussian(3, 3), (40, 1))
    x *= np.abs(gaussian(120, 1)) + 0.1 if metric == "cosine" else 1
    with pytest.warns(UserWarning, match="only 3 of the 5 clusters have rows; x has only 3 distinct"):
        fit = wk.kmeans(x, 5, metric=metric, init=init, tol=0)
    assert fit.inertia == 0 and len(set(fit.labels)) == 3 and fit.n_iter < 20


def test_cosine_follows_spherical_k_means():
    x, weights = blobs(900, 37) * 10.0 ** gaussian(900, 1).clip(-3, 3) ** 3, np.arange(900) % 3 + 1.0
    rows = unit(x.astype(np.float64))
    centres = rows[:15]
    for _ in range(3):
        labels = (rows @ centres.T).argmax(axis=1)
        centres = unit(np.eye(15)[labels].T @ (rows * weights[:, None]))
    for dtype in ("f4", "f8"):
        fit = wk.kmeans(x.astype(dtype), 15, metric="cos", init=x[:15], max_iter=3, sample_weight=weights)
        assert fit.centers.dtype == dtype
        np.testing.assert_allclose(fit.centers, centres, atol=1e-6)
        assert_consistent(fit, x, "cosine", weights)


def test_a_zero_row_is_at_cosine_distance_one_and_moves_nothing():
    x = blobs(300, 37)
    with_zeros = np.vstack([x, np.zeros((500, 37), np.float32)])
    fit, plain = (wk.kmeans(each, 4, metric="cosine", init=x[:4], tol=0) for each in (with_zeros, x))
    np.testing.assert_allclose(fit.centers, plain.centers, atol=1e-6)
    assert fit.inertia == pytest.approx(plain.inertia + 500) and not fit.labels[300:].any()
    for init in ("k-means++", "random"):
        centres = wk.kmeans(with_zeros, 12, metric="cosine", init=init, max_iter=0).centers
        np.testing.assert_allclose(np.linalg.norm(centres, axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "x",
    [sites(), far_clusters(2000, 2)[np.arange(2000) % 5 < 4], 2**40 + (blobs(900, 2) * 50).astype(np.int64)],
    ids=["sites", "far clusters", "integers"],
)
def test_wide_rows_keep_their_precision(x):
    fit = wk.kmeans(x, 24, tol=0)
    assert fit.centers.dtype == np.float64
    assert fit.inertia == pytest.approx(((x - fit.centers[fit.labels]) ** 2).sum(), rel=1e-4)
    np.testing.assert_array_equal(fit.labels, exact(x, fit.centers, "euclidean").argmin(axis=1))
    for label, centre in enumerate(fit.centers):
        rows = x[fit.labels == label]
        means = [math.fsum(column) / len(rows) for column in rows.T]
        np.testing.assert_allclose(centre, means, rtol=2**-51, atol=1e-6 * np.ptp(rows, axis=0).max())


@pytest.mark.parametrize("power", [-90, 100])
def test_any_scale_gives_the_same_clusters(power):
    x = blobs(500, 3)
    fit, scaled = wk.kmeans(x, 12), wk.kmeans(np.ldexp(x, power), 12)
    np.testing.assert_array_equal(scaled.labels, fit.labels)
    np.testing.assert_allclose(np.ldexp(scaled.centers, -power), fit.centers, rtol=1e-6)
    assert math.ldexp(scaled.inertia, -2 * power) == pytest.approx(fit.inertia)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_resident_rows_give_resident_results(metric):
    x, weights = blobs(501, 37), np.arange(500, dtype=np.float32) % 2
    fit = wk.kmeans(wk.to_device(x)[1:], 12, metric=metric, sample_weight=wk.to_device(weights))
    assert isinstance(fit.centers, wk.DeviceArray) and isinstance(fit.labels, wk.DeviceArray)
    assert_same(fit, wk.kmeans(x[1:], 12, metric=metric, sample_weight=weights))
    again = wk.kmeans(x[1:], 12, metric=metric, init=fit.centers, max_iter=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(again)).labels, fit.labels)


def test_any_usual_form_of_input_gives_the_same():
    x = (blobs(300, 3) * 10).astype(np.int8)
    expected = wk.kmeans(x.astype(np.float32), 5)
    frozen = np.asfortranarray(x.astype(">f4"))
    frozen.flags.writeable = False
    for given in (x, frozen, np.repeat(x, 2, axis=1)[:, ::2]):
        assert_same(wk.kmeans(given, np.int64(5), metric="L2", sample_weight=[1] * 300), expected)


@pytest.mark.parametrize("metric", ["euclidean", pytest.param("cosine", marks=pytest.mark.slow)])
def test_rows_past_the_budget_stream(open_device, monkeypatch, metric):
    x = blobs(30_000, 37, 9)
    x[17_000] = -1000 * np.abs(x[0])
    expected = wk.kmeans(x, 9, metric=metric, init=x[:9], max_iter=2)
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(x.nbytes // 2))
    open_device()
    fit = wk.kmeans(x, 9, metric=metric, init=x[:9], max_iter=2)
    np.testing.assert_array_equal(fit.labels, expected.labels)
    np.testing.assert_allclose(fit.centers, expected.centers, atol=1e-5)
    for seed in range(2):  # a first sample may or may not hold the outlier
        seeded = wk.kmeans(x, 10, metric=metric, max_iter=0, seed=seed)
        assert_consistent(seeded, x, "sqeuclidean" if metric == "euclidean" else metric)
        assert metric == "cosine" or np.bincount(seeded.labels)[seeded.labels[17_000]] == 1


@pytest.mark.slow
def test_kept_rows_leave_room_for_the_centres(open_device, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", "2000000")
    open_device()
    x = gaussian(2000, 256)
    assert_consistent(wk.kmeans(x, 256, init=x[:256], max_iter=1), x)


def test_what_cannot_fit_is_refused_before_a_value_is_read(open_device, monkeypatch):
    """Reading these rows would take many seconds, and would find the NaN."""
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(32 << 20))
    open_device()
    x, started = np.broadcast_to(np.nan, (10**6, 4096)), time.monotonic()
    for call, error, message in [
        (lambda: wk.kmeans(np.broadcast_to(1.0, x.shape), 10**6), ValueError, "k is 1,000,000"),
        (lambda: wk.kmeans(x, 10**6, init=x), ValueError, "k is 1,000,000"),
        (lambda: wk.kmeans(x, 2000), wk.DeviceError, "budget is 32"),
        (lambda: wk.nmf(x[: 10**5, :8], 1000), wk.DeviceError, "budget is 32"),
        (lambda: wk.knn(np.broadcast_to(1.0, x.shape), x, 10**9), MemoryError, "slices of the queries"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert time.monotonic() - started < 3


def test_a_tiny_row_is_labelled_beside_ordinary_centres():
    assert wk.kmeans([[1e-35, 0]], 2, init=[[2, 0], [0, 1]], max_iter=0).labels == 1


def test_the_loop_uploads_and_compiles_nothing(monkeypatch):
    x, staged, stage = blobs(900, 3), [], DenseData._staged
    wk.kmeans(x[:800], 20)
    compiled = wk.cache_info()
    monkeypatch.setattr(DenseData, "_staged", lambda *given: staged.append(1) or stage(*given))
    assert wk.kmeans(x, 21).n_iter > 2
    assert len(staged) == 1 and wk.cache_info().pipelines == compiled.pipelines


def test_progress(capsys):
    wk.kmeans(blobs(300, 3), 5, progress=True)
    bars = capsys.readouterr().err
    assert "seeds: 100%" in bars and "iterations" in bars


def with_value(value, dtype=np.float32):
    x = blobs(700, 3).astype(dtype)
    x[601, 2] = value
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"k": 701}, "k is 701, and x has only 700 rows"),
        ({"k": 0}, "k must be at least 1"),
        ({"x": np.ones(5)}, "x must be 2-D"),
        ({"x": np.ones((0, 3))}, "x must have columns, and 1 to"),
        ({"x": with_value(np.nan)}, "row 601 of x holds NaN or inf"),
        ({"x": with_value(-np.inf, float)}, "row 601 of x holds NaN or inf"),
        ({"x": with_value(np.inf), "metric": "cosine"}, "row 601 of x holds NaN or inf"),
        ({"x": with_value(1e39, float)}, "past float32"),
        ({"x": with_value(9.97e36)}, "may hold a fill value"),
        ({"x": with_value(9.97e36)[601:602], "init": np.eye(2, 3), "max_iter": 0}, "may hold a fill value"),
        ({"x": with_value(3e38)}, "scale x down"),
        ({"x": with_value(0, float) * 1e-50}, "scale it up"),
        ({"x": np.zeros((9, 3)), "metric": "cosine"}, "none has a direction"),
        ({"metric": "cityblock"}, "metric must be one of euclidean, cosine"),
        ({"init": "kmeans++"}, "init must be one of"),
        ({"init": np.ones((3, 3))}, r"init must have shape \(2, 3\)"),
        ({"init": [[0, 0, 1], [0, np.nan, 0]]}, "row 1 of init holds NaN"),
        ({"init": [[0, 0, 1], [0, 0, 0]], "metric": "cosine"}, "row 1 of init is zero"),
        ({"sample_weight": np.ones(3)}, r"sample_weight must have shape \(700,\)"),
        ({"sample_weight": np.arange(700) - 1}, r"sample_weight\[0\] is -1"),
        ({"sample_weight": np.zeros(700)}, "a weight above zero"),
        ({"tol": -1}, "tol must be finite"),
        ({"n_init": 0}, "n_init must be at least 1"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        wk.kmeans(**{"x": with_value(0), "k": 2, **changes})


def test_too_many_centres_are_refused_at_once(tiny):
    with pytest.raises(ValueError, match="k is 900, and the limit for rows of 37 columns is 186"):
        wk.kmeans(blobs(1000, 37), 900)
