"""Reclaiming removed rows: by itself, at the cost of what changed, and with every row still reachable."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import (
    KINDS,
    QUICK,
    assert_connected,
    assert_nearest,
    assert_same_hits,
    assert_same_index,
    cone,
    faiss_index,
    filled,
    fingerprints,
    gaussian,
    nearest,
    node_count,
    recall,
)
from wgpukernels.hnsw.build.insertion import Insertion
from wgpukernels.index import base


def assert_pins_connect(index, most):
    """Later additions may prune any other link."""
    links = index.__getstate__()["base_links"]
    sources, slots = np.nonzero((links >= 2**30) & (links != 2**32 - 1))
    graph = csr_array((np.ones(len(sources)), (sources, links[sources, slots] % 2**30)), (len(links),) * 2)
    assert csgraph.connected_components(graph, connection="strong")[0] == 1
    assert (links >> 30 == 2).sum(axis=1).max() <= most
    assert_connected(index)


@pytest.mark.parametrize(
    ("profile", "metric", "M"),
    [("native", "euclidean", 2), ("tiny", "euclidean", 8), ("defaults", "dot", 4), ("native", "cosine", 3)],
    indirect=["profile"],
)
def test_the_pins_stay_strongly_connected_through_any_changes(profile, metric, M):
    rng, pool = np.random.default_rng(M), gaussian(1500, 4)
    index = wk.hnsw_build(pool[:300], metric, M=M, ef_construction=16)
    for turn in range(14):
        ids, rows = index.ids, index.get(index.ids)
        order = rng.permutation(len(ids)) if turn % 2 else rows[:, turn % 4].argsort()
        index.remove(ids[order[: int(len(ids) * rng.choice([0.004, 0.1, 0.1, 0.3]))]])
        index.compact()
        assert_pins_connect(index, 2 if metric == "dot" else max(M // 2, 2))
        index.add(np.vstack([pool[rng.integers(0, 1500, 40)], rows[:9], rows[:2]]))
    assert_nearest(index.search(pool[:9], 5, ef=900), pool[:9], index.get(index.ids), metric, index.ids)


@pytest.mark.parametrize(
    ("rows", "batch", "times"), [(400, 25, 10), pytest.param(4000, 100, 3, marks=pytest.mark.slow)]
)
def test_replacing_every_row_keeps_memory_and_recall(walk_only, rows, batch, times):
    """After one time, no node or link of the first build is left."""
    rng, x, queries = np.random.default_rng(0), manifold(rows, 32, 0), manifold(1000, 32, 1)
    index, most = wk.hnsw_build(x, **QUICK), 0
    for turn in range(times):
        x = manifold(rows, 32, 2 + turn)
        for ids in rng.permutation(rows).reshape(-1, batch):
            index.add(x[ids], ids, replace=True)
            most = max(most, index.nbytes)
    fresh, truth = wk.hnsw_build(x, **QUICK), nearest(queries, x, 10)
    assert most <= 1.3 * fresh.nbytes
    ours, theirs = (recall(each.search(queries, 10, ef=24).ids, truth) for each in (index, fresh))
    assert ours >= theirs - 0.01
    assert_pins_connect(index, 4)


def test_compacting_after_two_removals_touches_only_their_neighbours(monkeypatch):
    index = wk.hnsw_build(gaussian(2000, 8), **QUICK)
    before = index.__getstate__()["base_links"]
    monkeypatch.setattr(Insertion, "record", lambda *_: pytest.fail("it inserted nodes anew"))
    index.remove([1998, 1999])
    index.compact()
    after = index.__getstate__()["base_links"]
    changed = (after != before[:1998]).any(axis=1)
    damaged = np.isin(before[:1998] % 2**30, [1998, 1999]).any(axis=1)
    linked_back = np.isin(range(1998), after[damaged] % 2**30)
    assert changed[damaged].all() and not changed[~damaged & ~linked_back].any()
    assert_pins_connect(index, 4)


def test_the_few_left_of_a_removed_cluster_are_still_found(walk_only):
    x = gaussian(3000, 8) + 30 * gaussian(10, 8, 1).repeat(300, axis=0)
    index = wk.hnsw_build(x, **QUICK)
    index.remove(np.setdiff1d(range(600), range(0, 600, 30)))
    np.testing.assert_array_equal(index.search(x[:600:30], 1).ids[:, 0], range(0, 600, 30))
    assert node_count(index) == 2420


def test_a_duplicate_takes_over_from_its_removed_original(monkeypatch):
    x = gaussian(400, 8)
    index = wk.hnsw_build(np.vstack([x, x, x[:5], x[:5]]), **QUICK)
    before = index.__getstate__()["base_links"][5:400, :-1]
    monkeypatch.setattr(Insertion, "record", lambda *_: pytest.fail("it inserted nodes anew"))
    index.remove([*range(400), 801])
    np.testing.assert_array_equal(index.__getstate__()["base_links"][5:400, :-1], before)
    index.add(x[:2])
    assert index.search(x[:2], 4).ids[0].tolist() == [400, 800, 805, 810]
    assert index.search(x[1], 3).ids.tolist() == [401, 806, 811]
    assert_pins_connect(index, 4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("host_copy", "options"),
    [
        ("1", {"storage": "float64"}),
        ("0", {"storage": "int4", "metric": "cosine"}),
        ("1", {"storage": "int1", "refine": "float16"}),
        ("0", {"storage": "int1", "refine": "float16"}),
        ("1", {"metric": "hamming"}),
    ],
    ids=str,
)
def test_every_storage_reclaims(monkeypatch, kind, host_copy, options):
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    x = fingerprints(600, 90) if "hamming" in options.values() else cone(600, 20)
    index, kept = filled(kind, x, **options), np.flatnonzero(np.arange(600) % 6)
    rows, full = index.get(kept), index.nbytes
    index.remove(range(0, 600, 6))
    assert index.nbytes < 0.87 * full
    np.testing.assert_array_equal(index.ids, kept)
    np.testing.assert_array_equal(index.get(kept), rows)
    assert (index.search(x[kept], 1).ids[:, 0] == kept).mean() > 0.98
    assert index.add(x[0]) == 600
    assert_same_index(pickle.loads(pickle.dumps(index)), index)


def test_an_imported_graph_is_linked_afresh_since_it_has_no_pins(walk_only):
    x, queries = manifold(2000, 24, 0), manifold(200, 24, 1)
    index = wk.HNSWIndex.from_faiss(faiss_index(x[:1800], M=8))
    index.add(x[1800:])
    before, kept = (
        recall(index.search(queries, 10).ids, nearest(queries, x, 10)),
        np.flatnonzero(np.arange(2000) % 5),
    )
    index.remove(range(0, 2000, 5))
    assert node_count(index) == 1600
    assert_pins_connect(index, 4)
    assert recall(index.search(queries, 10).ids, kept[nearest(queries, x[kept], 10)]) >= before - 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_keeps_its_snapshot_through_reclaiming(kind):
    x = gaussian(600, 8)
    index = filled(kind, x)
    searcher, before = index._working_searcher(), index.search(x[:9], 5)
    index.remove(range(200))
    index.add(x[:50] + 0.01)
    assert_same_hits(searcher.search(x[:9], 5, 64, None, None, None, None), before)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_goes_ahead_if_there_is_no_room_to_reclaim(monkeypatch, kind):
    x, tries = gaussian(600, 8), []
    index = filled(kind, x)

    def full(*_):
        tries.append(1)
        raise wk.DeviceError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(base.Index, "_compacted", full)
        for first in range(0, 130, 10):
            index.remove(range(first, first + 10))
    assert len(tries) == 1 and index._contents.table.count == 600
    assert_nearest(index.search(x[:3], 5), x[:3], x[130:], ids=np.arange(130, 600))
    index.remove(range(130, 150))
    assert index._contents.table.count == 450


@pytest.mark.parametrize("kind", KINDS)
def test_a_refused_replacement_that_would_reclaim_changes_nothing(kind):
    x = gaussian(300, 8)
    index = filled(kind, x)
    before = pickle.loads(pickle.dumps(index))
    with pytest.raises(ValueError, match="row 99 of x holds NaN"):
        index.add(np.vstack([x[:99], x[:1] * np.nan]), range(100), replace=True)
    assert_same_index(index, before)
