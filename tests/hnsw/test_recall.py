"""`exact=True` and `ef_for` on a graph."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import wgpukernels as wk
from tests.support import assert_same_hits, filled, fingerprints, gaussian

X, QUERIES = gaussian(2000, 24), gaussian(100, 24, 1)
POOR = {"M": 4, "ef_construction": 8}


def recall(index, truth, ef):
    ids = index.search(QUERIES, truth.shape[1], ef=ef).ids
    return (ids[:, :, None] == truth[:, None]).any(axis=1).mean()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "euclidean"},
        {"metric": "cosine"},
        {"metric": "dot", "storage": "float16"},
        {"metric": "euclidean", "storage": "float64"},
        {"metric": "cosine", "storage": "int8", "refine": "float32"},
        {"metric": "jaccard"},
    ],
    ids=lambda options: "-".join(options.values()),
)
def test_an_exact_search_is_that_of_a_flat_index(options):
    x, queries = (X, QUERIES) if options["metric"] != "jaccard" else np.split(fingerprints(2100, 64), [2000])
    graph, flat = filled("hnsw", x, **options, **POOR), filled("flat", x, **options)
    for index in (graph, flat):
        index.remove(range(0, 100, 3))
    for q, filters in (
        (queries, {}),
        (queries[0], {}),
        (queries[:3], {"allow": range(1500), "exclude": [5]}),
    ):
        assert_same_hits(
            wk.hnsw_search(graph, q, 10, ef=1, exact=True, **filters), flat.search(q, 10, **filters)
        )
    assert (graph.search(queries, 10, ef=1).ids != flat.search(queries, 10).ids).any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ef_for_gives_the_least_ef_that_reaches_the_recall(metric):
    index, truth = wk.hnsw_build(X, metric, M=6), cdist(QUERIES, X, metric).argsort()[:, :10]
    for wanted in (0.8, 0.95, 1):
        ef = index.ef_for(QUERIES, 10, wanted)
        assert type(ef) is int and recall(index, truth, ef - 1) < wanted <= recall(index, truth, ef)
    assert index.ef_for(wk.to_device(QUERIES), 10) == index.ef_for(QUERIES.tolist(), 10, 0.95)
    assert index.ef_for(QUERIES, 10, 0.01) == 10 and index.ef == 64


@pytest.mark.parametrize(
    ("offset", "options"),
    [(1000, {"metric": "cosine"}), (100, {"metric": "cosine"}), (0, {"storage": "int8"})],
)
def test_a_near_miss_is_no_tie(offset, options):
    index, queries = wk.hnsw_build(X + offset, M=6, **options), QUERIES[:40] + offset
    found = index.search(queries, 10, ef=index.ef_for(queries, 10, 0.9)).ids
    distances, ids = index.search(queries, 100, exact=True)
    truth = np.where(distances <= distances[:, [9]], ids, -1)  # with any exact ties
    assert (found[:, :, None] == truth[:, None]).any(axis=2).mean() >= 0.9


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_any_copy_of_a_true_neighbour_counts(metric):
    rows = X[:40] / np.linalg.norm(X[:40], axis=1, keepdims=True)
    index = wk.hnsw_build(np.tile(rows, (50, 1)), metric)
    assert index.ef_for(np.vstack([rows, QUERIES]), 5, 0.99) < 200


def test_where_no_walk_is_good_enough_the_ef_is_an_exact_one():
    x, queries = gaussian(6000, 64), gaussian(30, 64, 1)
    index = wk.hnsw_build(x, M=2, ef_construction=2)
    ef = index.ef_for(queries, 10, 1)
    assert ef == 1025 and (index.search(queries, 10, ef=ef).ids == cdist(queries, x).argsort()[:, :10]).all()


def test_few_rows_need_no_wider_beam():
    assert wk.HNSWIndex(24).ef_for(QUERIES, 3) == 3
    assert wk.hnsw_build(X[:5]).ef_for(QUERIES[0], 8, 1) == 8
    assert wk.hnsw_build(X[:5]).ef_for(QUERIES[0], 2000) == 2000


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        *(((QUERIES, 3, bad), ValueError, "recall must be") for bad in (0, 95, np.nan, 1 + 1e-9)),
        ((QUERIES, 3, "high"), TypeError, "recall must be a number"),
        ((QUERIES[:0], 3), ValueError, "q has no rows"),
        ((QUERIES, 0), ValueError, "k must be"),
        ((QUERIES * np.nan, 3), ValueError, "NaN"),
    ],
)
def test_ef_for_refuses_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        wk.hnsw_build(X[:50]).ef_for(*arguments)
