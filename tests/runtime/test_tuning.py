"""An invalid tuning raises, and every valid one gives right answers."""

import random
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    EAGER_TREES,
    QUICK,
    assert_connected,
    assert_distances,
    assert_nearest,
    assert_within,
    exact,
    far_clusters,
    gaussian,
    nearest,
    recall,
)
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.tuning.table import SelectionShape, Tuning

POWERS = [1 << power for power in range(12)]
EAGER = {
    **dict.fromkeys(
        ("expansion_terms", "expansion_rows", "expansion_dim", "few_queries", "few_queries_long"), 0
    ),
    **dict.fromkeys(("int8_terms", "int8_queries", "int8_dim", "prefilter_rows_per_group"), 0),
    **EAGER_TREES,
    "int8_centres": 0,
    "rounding_terms": 0,
    "trial_queries": 0,
    "trial_terms": 0,
    "expansion_cancelled_share": 1.0,
    "int8_prefilter": True,
    "int8_rows_per_group": 1,
}


def any_value(rng, name, default):
    """Draw from far more than is valid, so that only `Tuning` decides what is."""
    if name == "selection_shapes":
        shapes = [(rng.randrange(1, 2 * rng.choice(POWERS)), *rng.choices(POWERS[4:], k=2)) for _ in range(2)]
        return tuple(SelectionShape(*shape) for shape in shapes[: rng.randint(1, 2)])
    if isinstance(default, tuple):
        return tuple(rng.choices(POWERS[:7], k=2))
    if isinstance(default, bool):
        return rng.random() < 0.7
    if isinstance(default, float):
        return rng.choice([0.0, rng.random(), 1.0])
    return rng.choice([0, rng.randrange(40), rng.choice(POWERS), rng.choice(POWERS), 1 << 40])


def random_tuning(seed):
    """Random crossovers would seldom all agree on a fast path, so an odd seed takes them all."""
    rng, tuning, eager = random.Random(seed), Tuning(), seed % 2
    for field in rng.choices(fields(Tuning), k=4000):
        changes = {field.name: any_value(rng, field.name, field.default)}
        if eager and field.name in ("tile_height", "tile_width"):  # the expansion needs a square
            changes = dict.fromkeys(("tile_height", "tile_width"), changes[field.name])
        with suppress(ValueError):
            tuning = replace(tuning, **changes)
    return replace(tuning, **EAGER) if eager else tuning


def check_distances():
    x, y = gaussian(150, 261), gaussian(203, 261, 1)
    y[:20] = x[:20] + np.float32(1e-4)
    x[7] *= 1e25
    assert_distances(wk.cdist(x, y, "cosine"), x, y, "cosine")
    assert_distances(wk.cdist(wk.to_device(x), wk.to_device(y)), x, y, "euclidean")
    assert_distances(wk.pdist(y), y, y, "euclidean")
    square = np.asarray(wk.cdist(wk.to_device(y), wk.to_device(y)))
    np.testing.assert_array_equal(square, square.T)
    weights = np.abs(y[-1])
    assert_distances(wk.cdist(x[8:] > 0, y > 0, "yule", w=weights), x[8:] > 0, y > 0, "yule", w=weights)


def check_search():
    queries, x = gaussian(140, 27, 1).round(), gaussian(4001, 27).round()
    for count in (3, len(queries)):
        assert_nearest(wk.knn(queries[:count], x, 6), queries[:count], x)
    offsets = wk.radius_search(queries, x, 5)[0]
    np.testing.assert_array_equal(np.diff(offsets), (exact(queries, x, "sqeuclidean") <= 25).sum(axis=1))
    scores = np.sort(gaussian(2, 40_000), axis=1)
    for k in (1, 37, 1500):
        np.testing.assert_array_equal(wk.topk(scores, k)[0], scores[:, ::-1][:, :k])


def check_short_rows():
    x = gaussian(1501, 3)
    assert_nearest(wk.knn(x[:70], x, 6), x[:70], x)
    assert_within(wk.radius_search(x[:70], x, 0.4), x[:70], x, 0.4)


def check_kmeans():
    x, centres = gaussian(700, 37), gaussian(150, 37, 1)
    np.testing.assert_array_equal(
        wk.kmeans(x, 150, init=centres, max_iter=0).labels, nearest(x, centres, 1)[:, 0]
    )


def check_graph():
    lift = gaussian(6, 140, 2)
    x, queries = gaussian(700, 6) @ lift, gaussian(40, 6, 1) @ lift
    x[-1] = x[0]
    index = wk.hnsw_build(x[:-2], **QUICK)
    index.add(x[-2:])
    assert_connected(index)
    assert recall(index.search(queries, 5).ids, nearest(queries, x, 5)) >= 0.98


def check_nmf():
    v, w, h = (np.abs(gaussian(*shape, 3)).astype(np.float64) for shape in ((700, 150), (700, 9), (9, 150)))
    fit = wk.nmf(v, 9, max_iter=1, init=(w, h))
    w = w * (v @ h.T) / (w @ h @ h.T)
    np.testing.assert_allclose(fit.w, w, rtol=1e-5)
    np.testing.assert_allclose(fit.h, h * (w.T @ v) / (w.T @ w @ h), rtol=1e-5)


def test_a_long_product_has_the_same_bits_in_any_tile(tune):
    v, init = np.full((20_000, 8), 0.3), (np.full((20_000, 2), 0.7), np.full((2, 8), 0.9))
    expected = wk.nmf(v, 2, max_iter=1, init=init).h
    tune(tile_height=32, tile_width=32, heavy_threads=(8, 8))
    np.testing.assert_array_equal(wk.nmf(v, 2, max_iter=1, init=init).h, expected)


@pytest.mark.parametrize(
    "check", [check_distances, check_search, check_short_rows, check_kmeans, check_graph, check_nmf]
)
@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3, 4, 5))])
def test_every_valid_tuning_gives_right_answers(seed, check, monkeypatch):
    monkeypatch.setattr(current_device(), "tuning", random_tuning(seed))
    check()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_every_valid_tuning_keeps_wide_rows_precise(seed, monkeypatch):
    monkeypatch.setattr(current_device(), "tuning", random_tuning(seed))
    x = far_clusters(3001, 27)
    assert_distances(wk.pdist(x[:203]), x[:203], x[:203], "euclidean")
    assert_nearest(wk.knn(x[:140], x, 3), x[:140], x)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tile_height": 48}, "tile_height must be in"),
        ({"tile_height": 128, "tile_width": 128}, "16 KiB"),
        ({"tile_width": 32}, "heavy_threads must give a thread"),
        ({"light_threads": (16, 4)}, "light_threads must be powers of two"),
        ({"light_threads": (0, 8)}, "light_threads must be powers of two"),
        ({"light_threads": (8, 8, 8)}, "light_threads must be"),
        ({"light_threads": (8.0, 8)}, "light_threads must be"),
        ({"heavy_threads": (32, 16)}, "heavy_threads must be powers of two"),
        ({"stream_threads": 128}, "16 KiB"),
        ({"selection_shapes": ()}, "one or more"),
        ({"selection_shapes": ((16, 32, 64),)}, "selection_shapes must be"),
        ({"selection_shapes": (SelectionShape(60, 32, 64),)}, "need room"),
        ({"selection_shapes": (SelectionShape(60, 32, 2048),)}, "powers of two"),
        ({"few_queries": -1}, "at least 0"),
        ({"walk_threads": 64.0}, "of type int"),
        ({"trial_unproven_share": float("nan")}, "from 0 to 1"),
        ({"elementwise_threads": 512}, "elementwise_threads"),
    ],
)
def test_an_invalid_tuning_raises(changes, message):
    with pytest.raises(ValueError, match=f"invalid tuning: .*{message}"):
        Tuning(**changes)
