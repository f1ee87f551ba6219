"""Two worker processes on loopback must give what one process gives."""

import pickle

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import wgpukernels as wk
from tests.integrations.clusters import assert_same, killed_during, replicas, two_workers
from tests.support import QUICK, assert_distances, assert_nearest, doc_examples, gaussian, recall, sites
from wgpukernels.integrations import dask as wkd
from wgpukernels.integrations.dask import _arrays

# Whole numbers, so that many distances tie.
X, QUERIES = (2 * gaussian(1000, 6)).round(), (2 * gaussian(50, 6, 1)).round()
BLOCKED = da.from_array(X, chunks=((300, 3, 0, 397, *[50] * 6), (4, 2)))


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.mark.parametrize(
    ("metric", "options"),
    [("cosine", {}), ("minkowski", {"p": 3, "w": np.arange(6)}), ("seuclidean", {}), ("mahal", {})],
)
def test_cdist(client, metric, options):
    lazy = wkd.cdist(da.from_array(QUERIES, 20), BLOCKED, metric, **options)
    assert (lazy.shape, lazy.dtype) == ((50, 1000), np.float32)
    np.testing.assert_allclose(
        lazy.compute(), wk.cdist(QUERIES, X, metric, **options), 1e-6 * (metric != "cosine")
    )


@pytest.mark.parametrize(("metric", "k"), [("euclidean", 7), ("dot", 1), ("cityblock", 1003)])
def test_knn(client, metric, k):
    found = wkd.knn(da.from_array(QUERIES, 30), BLOCKED, k, metric)
    assert_same(dask.compute(*found), wk.knn(QUERIES, X, k, metric))
    assert_same(dask.compute(*wkd.knn(QUERIES[0], X, k, metric)), wk.knn(QUERIES[0], X, k, metric))


def test_wide_rows_keep_their_precision(client):
    x = sites()
    blocked, queries = da.from_array(x, 800), x[::70]
    assert_distances(wkd.cdist(queries, blocked).compute(), queries, x, "euclidean")
    assert_nearest(dask.compute(*wkd.knn(queries, blocked, 5)), queries, x)
    assert_nearest(wkd.ShardedIndex(blocked, storage="float64").search(queries, 5), queries, x)


def test_columns_are_read_and_masks_refused(client):
    column, index = pd.Series(list(QUERIES)), wkd.ShardedIndex(BLOCKED)
    assert_same(dask.compute(*wkd.knn(column, BLOCKED, 7)), wk.knn(QUERIES, X, 7))
    assert_same(index.search(column, 7), wk.knn(QUERIES, X, 7))
    with pytest.raises(ValueError, match="is masked"):
        wkd.cdist(list(np.ma.masked_less(QUERIES, 0)), BLOCKED)
    with pytest.raises(TypeError, match="as a mask"):
        index.search(QUERIES, 1, allow=np.ones(len(X), np.uint8))


def test_threads_need_no_cluster():
    found = dask.compute(*wkd.knn(wk.to_device(QUERIES), BLOCKED, 5), scheduler="threads")
    assert_same(found, wk.knn(QUERIES, X, 5))


def test_flat_shards_equal_one_index_and_stay_where_they_are(client, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_BYTES", 500)
    ids = np.random.default_rng(0).permutation(1000) * 2**40
    sharded, whole = wkd.ShardedIndex(BLOCKED, ids=ids), wk.FlatIndex(6)
    whole.add(X, ids)
    assert (len(sharded), sharded.dim) == (1000, 6)
    for queries, allow in ((QUERIES, None), (QUERIES[3], set(ids[::300])), (QUERIES[:0], None)):
        assert_same(sharded.search(queries, 9, allow=allow), whole.search(queries, 9, allow=allow))
    holders = client.who_has(replicas(sharded)).values()
    assert {len(workers) for workers in holders} == {1}


def test_shards_take_exclude_and_a_filter_for_each_query(client, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_BYTES", 500)
    sharded, whole = wkd.ShardedIndex(BLOCKED), wk.FlatIndex(6)
    whole.add(X)
    nearest = whole.search(QUERIES, 2).ids
    own = [None if query % 3 else range(query, 1000, 7) for query in range(len(QUERIES))]
    for filters in ({"exclude": nearest.ravel()}, {"exclude": nearest}, {"allow": own, "exclude": range(99)}):
        assert_same(sharded.search(QUERIES, 4, **filters), whole.search(QUERIES, 4, **filters))
    with pytest.raises(TypeError, match="allow is a Filter, which belongs to one index"):
        sharded.search(QUERIES, 4, allow=whole.filter([1]))


def test_hnsw_shards(client):
    x = gaussian(1000, 6)
    sharded = wkd.ShardedIndex(da.from_array(x, (400, 6)), "cosine", kind="hnsw", **QUICK)
    assert recall(sharded.search(QUERIES, 10, ef=40).ids, wk.knn(QUERIES, x, 10, "cosine").ids) > 0.99
    assert_nearest(sharded.search(QUERIES, 10, ef=1, exact=True), QUERIES, x, "cosine")


def test_shards_of_bits(client):
    packed = np.packbits(gaussian(300, 43) > 0, axis=1)
    sharded = wkd.ShardedIndex(da.from_array(packed, (100, 6)), "jaccard", packed=43)
    assert sharded.dim == 43
    assert_same(sharded.search(packed[:9], 5), wk.knn(packed[:9], packed, 5, "jaccard", packed=43))


def test_refined_shards(client):
    x = gaussian(1000, 6)
    sharded = wkd.ShardedIndex(da.from_array(x, (400, 6)), storage="int4", refine="float32")
    assert_same(sharded.search(QUERIES, 5, oversample=8), wk.knn(QUERIES.astype(np.float32), x, 5))
    with pytest.raises(ValueError, match="oversample must be"):
        sharded.search(QUERIES, 5, oversample=0)


@pytest.mark.parametrize("kind", ["flat", "hnsw"])
def test_a_worker_killed_mid_query_changes_nothing(client, kind):
    client.wait_for_workers(2, 60)
    sharded = wkd.ShardedIndex(BLOCKED, kind=kind, **QUICK if kind == "hnsw" else {})
    expected = sharded.search(QUERIES, 9)
    assert_same(killed_during(client, sharded, lambda: sharded.search(QUERIES, 9)), expected)
    assert_same(sharded.search(QUERIES, 9), expected)
    if kind == "flat":
        assert_same(expected, wk.knn(QUERIES, X, 9))


def test_bad_arguments(client):
    spoilt, constant = X.copy(), da.from_array(np.c_[X, np.ones(1000)], 400)
    spoilt[650, 1] = np.nan
    spoilt, sharded = da.from_array(spoilt, 400), wkd.ShardedIndex(X)
    for call, message in [
        (lambda: wkd.cdist(BLOCKED, X[:, :3]), "same number of columns"),
        (lambda: wkd.cdist(BLOCKED[BLOCKED[:, 0] > 0], X), "compute_chunk_sizes"),
        (lambda: wkd.cdist(constant, constant, "mahalanobis").compute(), "column 6 is constant"),
        (lambda: wkd.knn(X, X[0], 1), "vectors must be 2-D"),
        (lambda: wkd.knn(X, X, 0), "k must be"),
        (lambda: wkd.knn(QUERIES, spoilt, 1).ids.compute(), "row 250 .* counting from row 400 of vectors"),
        (lambda: wkd.ShardedIndex(spoilt), "row 250 of x holds NaN or inf, counting from row 400"),
        (lambda: wkd.ShardedIndex(X, kind="tree"), "kind must be one of"),
        (lambda: wkd.ShardedIndex(BLOCKED, ids=np.arange(1000) % 999), "id 0 appears more than once"),
        (lambda: sharded.search(X[:, :3], 1), "q must have shape"),
        (lambda: sharded.search(X, 1, ef=9), "ef is for"),
        (lambda: sharded.search(X, 0), "k must be at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_out_is_refused():
    with pytest.raises(TypeError, match="takes no out="):
        wkd.cdist(X, X, out=np.empty((1000, 1000)))


def test_the_example_runs():
    exec(doc_examples("docs/dask.md"), {"__name__": "__main__"})


def test_a_metric_and_a_kernel_reach_the_workers(client):
    metric = wk.Metric("s * abs(a - b)", params={"s": 2})
    np.testing.assert_array_equal(wkd.cdist(QUERIES, BLOCKED, metric), 2 * wk.cdist(QUERIES, X, "cityblock"))
    assert_same(dask.compute(*wkd.knn(QUERIES, BLOCKED, 3, metric)), wk.knn(QUERIES, X, 3, metric))

    def filled(kernel):
        kernel(1, y=(y := wk.empty(1)))
        return float(y[0])

    source = "var<storage, read_write> y: array<f32>; @compute @workgroup_size(1) fn main() { y[0] = 7.0; }"
    assert client.submit(filled, wk.Kernel(source)).result() == 7


def test_pickled_lazy_arrays_name_only_the_package():
    """Those of earlier releases name the same functions there."""
    lazy = wkd.cdist(QUERIES, BLOCKED, "seuclidean"), wkd.knn(QUERIES, BLOCKED, 3).ids
    data = cloudpickle.dumps(lazy)
    assert b"wgpukernels.integrations.dask" in data and b"wgpukernels.integrations.dask." not in data
    assert_same(*(dask.compute(*each, scheduler="sync") for each in (pickle.loads(data), lazy)))
