"""Sparse search, k-means and NMF beside scikit-learn and PyTorch, on Zipf's law and on real text."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import non_negative_factorization
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import wgpukernels as wk
from bench.embeddings import corpus
from bench.timing import steady, timed, timed_apart

OURS = "wgpukernels"
ROWS, COLUMNS, PER_ROW, QUERIES, RANK, CLUSTERS = 200_000, 100_000, 80, 2000, 64, 100


@cache
def zipf():
    """Each row has the first 80 distinct columns of its draws."""
    rng = np.random.default_rng(0)
    draws = ((COLUMNS + 1) ** rng.random((ROWS, 2 * PER_ROW), np.float32)).astype(np.int32).clip(
        1, COLUMNS
    ) - 1
    order = draws.argsort(axis=1, kind="stable")
    is_new = np.empty(draws.shape, bool)
    np.put_along_axis(is_new, order, np.diff(np.take_along_axis(draws, order, 1), prepend=-1) != 0, 1)
    columns = np.sort(draws[is_new & (is_new.cumsum(axis=1) <= PER_ROW)].reshape(ROWS, PER_ROW)).ravel()
    starts = np.arange(ROWS + 1, dtype=np.int32) * PER_ROW
    return sparse.csr_matrix((rng.random(len(columns), np.float32), columns, starts), (ROWS, COLUMNS))


@cache
def tf_idf():
    """Passages of 60 words, as scikit-learn gives them: float64, with unsorted columns."""
    words = corpus().split()
    return TfidfVectorizer().fit_transform(" ".join(words[at : at + 60]) for at in range(0, len(words), 60))


DATA = {"Zipf": zipf, "TF-IDF": tf_idf}


def described(name, x):
    return f"{name} {x.shape[0]:,} x {x.shape[1]:,} with {x.nnz:,} non-zeros"


@pytest.mark.parametrize("name", DATA)
def test_search(measure, report, name):
    x = DATA[name]()
    queries, work = x[:: x.shape[0] // QUERIES][:QUERIES], f"cosine 10-NN, {described(name, x)}"
    peer = NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=-1)
    (expected, _), seconds = timed(lambda: peer.fit(x.copy()).kneighbors(queries))
    report(work, "scikit-learn", seconds, "60x")
    search = partial(wk.knn, queries, x, 10, "cosine")
    measure(work, OURS, search, lambda found: np.testing.assert_allclose(found[0], expected, atol=1e-5))

    with wk.profile() as profile:
        search()
    report(f"{work}, kernels alone", OURS, sum(each.seconds for each in profile.kernels.values()))
    unit = normalize(x).astype(np.float32).sorted_indices()
    rows = torch.sparse_csr_tensor(unit.indptr, unit.indices, unit.data, unit.shape, device="cuda")
    dense = torch.from_numpy(normalize(queries).astype(np.float32).toarray()).cuda()

    def best(transposed, *, copies):
        scores = rows @ transposed
        return (scores.T.contiguous().topk(10) if copies else scores.topk(10, dim=0)).values.cpu()

    np.testing.assert_allclose(1 - best(dense.T, copies=True), expected, atol=1e-5)
    ways = [
        partial(best, each, copies=copies) for each in (dense.T, dense.T.contiguous()) for copies in (0, 1)
    ]
    report(f"{work}, kernels alone", "PyTorch", min(steady(way, repeats=3) for way in ways), "1x")


@pytest.mark.parametrize("name", DATA)
def test_kmeans(measure, report, name):
    x = DATA[name]()
    peer, seconds = timed_apart(partial(KMeans(CLUSTERS, random_state=0).fit, x))
    work = f"kmeans, k={CLUSTERS}, {described(name, x)}"
    report(work, "scikit-learn", seconds)

    def check(fit):
        print(f"\n| {work} | inertia {fit.inertia / peer.inertia_:.4f} |", end=" ")
        print(f"{fit.n_iter} steps against {peer.n_iter_} |")
        assert fit.inertia <= 1.01 * peer.inertia_

    measure(work, OURS, partial(wk.kmeans, x, CLUSTERS), check)


@pytest.mark.parametrize(
    ("name", "solver", "loss"),
    [
        ("Zipf", "mu", "frobenius"),
        ("Zipf", "cd", "frobenius"),
        ("TF-IDF", "cd", "frobenius"),
        ("TF-IDF", "mu", "kullback-leibler"),
    ],
)
def test_nmf(report, name, solver, loss):
    """An iteration's time is what further ones add to a call."""
    x, rng = DATA[name]().astype(np.float32), np.random.default_rng(0)
    start = [rng.random(shape, np.float32) / 64 for shape in ((x.shape[0], RANK), (RANK, x.shape[1]))]
    work = f"an iteration of nmf, {solver}, {loss}, rank {RANK}, {described(name, x)}"
    theirs = partial(
        non_negative_factorization, x, *start, RANK, init="custom", solver=solver, beta_loss=loss, tol=0
    )
    (_, one), ((w, _, _), more) = (timed_apart(partial(theirs, max_iter=count)) for count in (1, 3))
    report(work, "scikit-learn", (more - one) / 2, "100x")
    ours = partial(wk.nmf, x, RANK, init=start, solver=solver, loss=loss, tol=0)
    assert np.linalg.norm(ours(max_iter=3).w - w) < 1e-2 * np.linalg.norm(w)
    one, more = (timed(partial(ours, max_iter=count), 3)[1] for count in (1, 201))
    report(work, OURS, (more - one) / 200)
    print(f"\n| {work} | a call of one iteration takes {one:.2f} s |")
