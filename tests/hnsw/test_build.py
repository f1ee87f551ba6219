"""Graphs built here, against Faiss, hnswlib and float64."""

import dataclasses
import pickle
from functools import cache

import numpy as np
import pytest

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import (
    QUICK,
    SPACES,
    assert_connected,
    assert_nearest,
    assert_same_index,
    exact,
    gaussian,
    nearest,
    peer_recalls,
    recall,
)
from wgpukernels.hnsw import beam
from wgpukernels.hnsw.build import insertion
from wgpukernels.runtime.device import current_device

pytestmark = pytest.mark.usefixtures("walk_only")

EFS = (10, 40)


def grown(x, adds, metric="euclidean", **options):
    index = wk.HNSWIndex(x.shape[1], metric, **QUICK | options)
    for part in np.array_split(x, adds):
        index.add(part)
    return index


@cache
def contest(metric):
    x, queries = manifold(2500, 24, 0), manifold(500, 24, 1)
    truth = nearest(queries, x, 10, metric)
    return x, queries, truth, list(peer_recalls(x, queries, truth, metric, EFS, **QUICK))


@pytest.mark.parametrize("adds", [1, 100])
@pytest.mark.parametrize("metric", SPACES)
@pytest.mark.slow
def test_recall_matches_the_better_peer(metric, adds):
    x, queries, truth, expected = contest(metric)
    index = grown(x, adds, metric)
    assert_connected(index)
    for ef, least in zip(EFS, expected, strict=True):
        assert recall(index.search(queries, 10, ef=ef).ids, truth) >= least - 0.01


@pytest.mark.parametrize(
    ("metric", "storage"), [("euclidean", "float32"), ("cosine", "float16"), ("dot", "float16")]
)
@pytest.mark.slow
def test_a_beam_that_holds_every_row_is_exact(profile, metric, storage):
    x, queries = gaussian(300, 109) * np.exp(gaussian(300, 1, 2)), gaussian(5, 109, 1)
    x[5] = 0
    ids = np.random.default_rng(0).permutation(300) * 2**40
    index = wk.hnsw_build(x, metric, ids=ids, storage=storage, **QUICK)
    assert (len(index), index.dim, index.metric, index.storage) == (300, 109, metric, storage)
    np.testing.assert_array_equal(index.get(ids), x.astype(storage))
    assert_nearest(index.search(queries, 300), queries, x.astype(storage), metric, ids)


@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (1, {}),
        (3, {"M": 2, "ef_construction": 1}),
        (129, {"M": 5, "storage": "float16"}),
        (300, {"M": 33, "ef_construction": 65, "storage": "float16"}),
        (784, {}),
        (40, {"M": 128, "ef_construction": 5000}),
        (20_000, {"M": 2}),
    ],
)
def test_any_shape(defaults, dim, options):
    x = gaussian(150 if dim < 1000 else 30, dim).astype(np.float16)
    index = grown(x, 2, **options)
    assert_connected(index)
    assert_nearest(index.search(x[:3], len(x)), x[:3], x)


def test_the_layers_thin_out_and_follow_the_diversity_rule():
    x = gaussian(2000, 8)
    state = wk.hnsw_build(x, M=4, ef_construction=32).__getstate__()
    for layer in (1, 2):
        assert np.mean(state["levels"] >= layer) == pytest.approx(4.0**-layer, rel=0.25)
    assert (state["upper_links"] != 2**32 - 1).any(axis=1).mean() > 0.99

    # With one row added to a small graph, its candidates are all the others.
    for seed in range(5):
        index = wk.hnsw_build(x[:200], M=4, ef_construction=256, seed=seed)
        index.add(x[200 + seed])
        distances, chosen = exact(x[200 + seed, None], x[:200], "euclidean")[0], []
        for row in np.argsort(distances):
            if (exact(x[row, None], x[chosen], "euclidean") >= distances[row]).all():
                chosen.append(row)
        assert set(chosen[:6]) <= set(index.__getstate__()["base_links"][200] % 2**30)


def hard_data():
    x = gaussian(900, 16)
    return {
        "all equal": np.ones((900, 16)),
        "all zero": np.zeros((900, 16)),
        "thirty of each": np.tile(x[:30], (30, 1)),
        "nearly equal": np.concatenate([x[0] + 1e-5 * x[:500], x[500:]]),
        "parallel": x[np.arange(900) % 3] * np.arange(1, 901)[:, None],
        "outliers": x * np.where(np.arange(900) % 40, 1, 1000)[:, None],
        "uneven norms": x * np.exp(2 * gaussian(900, 1, 1)),
        "far clusters in turn": np.repeat(100 * x[:9], 100, axis=0) + x,
        "a sorted line": np.arange(900.0)[:, None] * np.ones(16),
        "a star": np.concatenate([np.zeros((1, 100)), gaussian(899, 100)]),
    }


@pytest.mark.parametrize("name", hard_data())
@pytest.mark.parametrize(("metric", "M", "adds"), [("euclidean", 2, 7), ("cosine", 4, 1), ("dot", 4, 3)])
@pytest.mark.slow
def test_every_row_stays_reachable(name, metric, M, adds):
    x = hard_data()[name].astype(np.float32)
    index = grown(x, adds, metric, M=M, ef_construction=16)
    assert_connected(index)
    np.testing.assert_array_equal(np.sort(index.search(x[[0, -1]], 900).ids), [range(900)] * 2)


@pytest.mark.parametrize(("metric", "adds"), [("euclidean", 1), ("cosine", 20)])
def test_duplicates_cut_nothing_off(metric, adds):
    x = gaussian(2000, 16)
    x[:500] = x[0]
    index = grown(x, adds, metric, M=16, ef_construction=64)
    np.testing.assert_array_equal(index.search(x[500:], 1).ids[:, 0], range(500, 2000))
    for k in (10, 500):
        np.testing.assert_array_equal(index.search(x[0], k).ids, range(k))


def test_one_row_near_all_the_others_does_not_take_their_links():
    x = gaussian(1000, 100)
    x[0] = 0
    index = wk.hnsw_build(x, ef_construction=64)
    assert (index.search(x, 1).ids[:, 0] == np.arange(1000)).mean() > 0.99


def test_the_rows_of_one_batch_find_each_other():
    index, cluster = grown(gaussian(1000, 8), 1), gaussian(500, 8, 1) + 50
    index.add(cluster)
    queries = gaussian(100, 8, 2) + 50
    assert recall(index.search(queries, 10, ef=32).ids, 1000 + nearest(queries, cluster, 10)) > 0.99


def test_the_seed_fixes_the_graph(profile):
    x = np.tile(gaussian(450, 6).round(), (2, 1))
    index = grown(x, 2, seed=3)
    assert_same_index(grown(x.astype(">f8"), 2, seed=3), index)
    reopened = pickle.loads(pickle.dumps(wk.hnsw_build(wk.to_device(x[:450]), seed=3, **QUICK)))
    reopened.add(x[450:])
    assert_same_index(reopened, index)
    assert not np.array_equal(grown(x, 2, seed=4).__getstate__()["levels"], index.__getstate__()["levels"])


def test_large_batches_do_not_race():
    x = manifold(1500 if current_device().info.kind == "CPU" else 100_000, 24, 0)
    for metric in ("euclidean", "dot"):
        index = grown(x, 1, metric)
        assert_connected(index)
        assert_same_index(grown(x, 1, metric), index)


def test_cut_short_steps_still_give_a_sound_graph(monkeypatch):
    device, x = current_device(), gaussian(200, 6)
    monkeypatch.setattr(device, "limits", dataclasses.replace(device.limits, block_terms=1 << 22))
    for module in (beam, insertion):
        monkeypatch.setattr(module, "steps_within_loop_budget", lambda *_: 5)
    index = grown(x, 2)
    assert_connected(index)
    np.testing.assert_array_equal(index.search(x[:9], 1).ids[:, 0], range(9))


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_cosine_of_scaled_rows(scale):
    x, queries = gaussian(500, 16), gaussian(50, 16, 1)
    scaled = x * np.where(np.arange(500) % 3, np.float32(scale), np.float32(1))[:, None]
    index = grown(scaled, 1, "cosine")
    np.testing.assert_array_equal(index.get(range(500)), scaled)
    assert_nearest(index.search(queries[:3], 500), queries[:3], x, "cosine")
    found, plain = (each.search(queries, 10, ef=10).ids for each in (index, grown(x, 1, "cosine")))
    assert recall(found, plain) > 0.98


@pytest.mark.parametrize(("offset", "dtype"), [(1000, np.float32), (1e9, np.float64)])
def test_data_far_from_the_origin(offset, dtype):
    x = gaussian(600, 32).astype(dtype) + offset
    index = grown(x, 2)
    np.testing.assert_allclose(index.get(range(600)) - x, 0, atol=1e-6)
    assert recall(index.search(x[:50], 5, ef=100).ids, nearest(x[:50], x, 5)) > 0.99


def test_many_hits_from_a_narrow_beam():
    x = gaussian(1500, 16)
    ids = grown(x, 1).search(x[:4], 500, ef=16).ids
    assert recall(ids, nearest(x[:4], x, 500)) > 0.97


def test_new_row_counts_compile_nothing():
    x = gaussian(900, 12)
    index = grown(x[:500], 5)
    for queries in (x, x[:1]):  # few walks may take wider workgroups
        index.search(queries, 3)
    before = wk.cache_info().misses
    grown(x, 7).search(x[:77], 3)
    assert wk.cache_info().misses == before


def test_progress(capsys):
    wk.hnsw_build(gaussian(100, 4), progress=True, **QUICK)
    assert "links: 100%" in capsys.readouterr().err
