"""When a call stays with the original library, and that it then behaves as if nothing were installed."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial import distance
from sklearn import cluster, decomposition, feature_selection, gaussian_process, metrics, neighbors
from sklearn.metrics import pairwise

import wgpukernels as wk
from wgpukernels.accel import costs
from wgpukernels.accel.policy import Policy
from wgpukernels.runtime import device

X = np.random.default_rng(0).random((60, 4))
LABELS = np.arange(60) % 3
WITH_NAN = np.where(X < 0.01, np.nan, X)
FRAME = pd.DataFrame(X, columns=list("abcd"))


def searcher(rows=X, **options):
    return neighbors.NearestNeighbors(**options).fit(rows)


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.cdist(X, X, lambda a, b: a[0] - b[0]),
        lambda: distance.cdist(X * 1e30, X, "sqeuclidean"),
        lambda: distance.pdist(X * 1e-30, "sqeuclidean"),
        lambda: distance.pdist(WITH_NAN),
        lambda: distance.pdist(X.astype(np.longdouble)),
        lambda: pairwise.pairwise_distances(WITH_NAN, metric="nan_euclidean"),
        lambda: pairwise.pairwise_distances(X, squared=True),
        lambda: searcher(metric="braycurtis").kneighbors(),
        lambda: searcher(X @ X.T, metric="precomputed").kneighbors(),
        lambda: cluster.HDBSCAN(alpha=2.0, copy=True).fit(X).probabilities_,
        lambda: decomposition.NMF(2, solver="mu", beta_loss=0.5, random_state=0).fit_transform(X),
        # The libraries' own calls, which need float64.
        lambda: hierarchy.linkage(X),
        lambda: gaussian_process.kernels.RBF()(X),
        lambda: feature_selection.mutual_info_regression(X, X[:, 0] ** 2, random_state=0),
        lambda: cluster.OPTICS().fit(X).reachability_,
    ],
)
def test_what_we_lack_gets_the_original_bits(accel, call):
    np.testing.assert_array_equal(*accel.both(call))


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.cdist(X, X[:, :2]),
        lambda: distance.cdist(X[0], X),
        lambda: distance.cdist(X),
        lambda: distance.cdist(X, X, "manhattan"),
        lambda: distance.cdist(X, X, progress=False),
        lambda: distance.cdist(X, X, "cosine", p=3),
        lambda: distance.cdist(X, X, out=np.empty((60, 60), np.float32)),
        lambda: distance.pdist(sparse.csr_matrix(X)),
        lambda: distance.pdist(X, w=-np.ones(4)),
        lambda: pairwise.pairwise_distances(WITH_NAN),
        lambda: pairwise.pairwise_distances(X, metric="dot"),
        lambda: metrics.silhouette_score(X, np.zeros(60)),
        lambda: neighbors.NearestNeighbors().kneighbors(X),
        lambda: searcher().kneighbors(X, 61),
        lambda: searcher().kneighbors(None, 60),
        lambda: searcher().kneighbors(X, 0),
        lambda: searcher().kneighbors(X, 2.0),
        lambda: searcher().kneighbors(sparse.csr_matrix(X)),
        lambda: searcher(FRAME).kneighbors(FRAME[list("dcba")]),
        lambda: searcher().radius_neighbors(X, return_distance=False, sort_results=True),
        lambda: neighbors.KernelDensity().fit(X).score_samples(WITH_NAN),
        lambda: cluster.DBSCAN(-1).fit(X),
        lambda: cluster.DBSCAN(metric="cosine", algorithm="kd_tree").fit(X),
        lambda: cluster.KMeans(2).fit(X).predict(X.astype(np.float32)),
        lambda: decomposition.NMF(2).fit(-X),
    ],
)
def test_errors_are_the_originals(accel, call):
    def caught():
        with pytest.raises(Exception) as info:
            call()
        return info.type, str(info.value), type(info.value.__context__)

    assert caught() == accel.plain(caught)


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (lambda: searcher(FRAME).kneighbors(X), ["kneighbors"]),
        (lambda: pairwise.pairwise_distances(X.round(), metric="jaccard"), ["pairwise_distances"]),
        (lambda: cluster.KMeans(3, init="random").fit(np.ones((9, 2))), ["KMeans.fit"]),
        (lambda: decomposition.NMF(2, max_iter=2).fit(X), ["NMF"]),
    ],
)
def test_warnings_are_the_originals(accel, call, names):
    def caught():
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            call()
        return [(each.category, str(each.message)) for each in given]

    found, expected = accel.both(caught, *names)
    assert found == expected != []


def failing(error):
    def call(*args, **kwargs):
        raise error

    return call


def test_a_failed_gpu_leaves_the_call_to_the_original(accel, monkeypatch):
    monkeypatch.setattr(wk, "pdist", failing(wk.DeviceError("lost")))
    np.testing.assert_array_equal(*accel.both(lambda: distance.pdist(X)))
    assert accel.reports == [("pdist", "DeviceError: lost")]


def test_ctrl_c_is_not_a_failure(accel, monkeypatch):
    monkeypatch.setattr(wk, "pdist", failing(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        distance.pdist(X)


def test_a_switch_looks_like_its_function(accel):
    for switch in (distance.cdist, cluster.DBSCAN.fit):
        assert inspect.signature(switch) == inspect.signature(switch.__wrapped__)
        assert switch.__doc__ == switch.__wrapped__.__doc__
        assert pickle.loads(pickle.dumps(switch)) is switch
    assert list(cluster.DBSCAN().get_metadata_routing().fit.requests) == ["sample_weight"]


@pytest.fixture
def adapter_kind(monkeypatch):
    opened = device.current_device()
    return lambda kind: monkeypatch.setattr(opened, "info", opened.info._replace(kind=kind))


def test_the_gpu_starts_once_it_would_have_paid(adapter_kind):
    adapter_kind("IntegratedGPU")
    policy, start = Policy(), costs.OPENING + costs.COMPILING
    assert all(policy.refusal("a", costs.LEAST_SAVING / 2) for _ in range(10_000))
    assert [bool(policy.refusal("a", 0.4 * start)) for _ in range(4)] == [True, True, False, False]
    assert not policy.refusal("a", costs.LEAST_SAVING) and policy.refusal("a", costs.LEAST_SAVING / 2)
    assert [bool(policy.refusal("b", 0.6 * costs.COMPILING)) for _ in range(2)] == [True, False]


def test_a_random_fit_runs_in_one_place_whatever_came_before(adapter_kind):
    adapter_kind("IntegratedGPU")
    policy, start = Policy(), costs.OPENING + costs.COMPILING
    assert not policy.refusal("a", start, varies=True)
    assert all(policy.refusal("a", 0.9 * start, varies=True) for _ in range(5))


def test_a_software_adapter_is_used_only_with_always(adapter_kind):
    adapter_kind("CPU")
    policy = Policy()
    assert "software adapter" in policy.refusal("a", 1e6)
    policy.configure(always=True, verbose=False)
    assert not policy.refusal("a", 0)
    assert policy.runs_on_gpu("a", 0, None) and not policy.runs_on_gpu("a", 1e20, "an argument")


def test_estimates_tell_large_calls_from_small_ones():
    def rows(count, dim):
        return np.broadcast_to(np.float32(0), (count, dim))

    model = searcher(np.zeros((200_000, 32), np.float32))
    start = costs.OPENING + costs.COMPILING
    assert costs.cdist(rows(60, 128), rows(60, 128)) < costs.LEAST_SAVING
    assert costs.cdist(rows(1, 128), rows(10**6, 128)) < costs.LEAST_SAVING  # its upload takes longer
    assert costs.nearest(model, rows(1, 32)) < costs.LEAST_SAVING
    assert min(costs.pdist(rows(20_000, 128)), costs.nearest(model), costs.prim(rows(10**5, 5))) > start
