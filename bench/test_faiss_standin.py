"""The same calls to the stand-in for `faiss`, and to Faiss on all cores."""

from functools import cache, partial

import faiss
import numpy as np
import pytest

from bench.timing import timed
from bench.vectors import manifold
from wgpukernels.integrations import faiss as stand_in

MODULES = {"wgpukernels": stand_in, "Faiss": faiss}
ROWS, DIM, K, CLUSTERS = 200_000, 128, 10, 512

pytestmark = [
    pytest.mark.parametrize("contender", MODULES),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


@cache
def data():
    """Give rows, queries and the queries' true neighbours."""
    x, q = manifold(ROWS, DIM, 0), manifold(10_000, DIM, 1)
    return x, q, faiss.knn(q, x, K)[1]


def recall(found):
    ids = found[1]
    return (ids[:, :, None] == data()[2][: len(ids), None]).any(axis=2).mean()


def check_recall(least, found):
    assert recall(found) >= least


@pytest.mark.parametrize("queries", [1, 10_000])
def test_flat_search(measure, contender, queries):
    x, q, _ = data()
    index = MODULES[contender].IndexFlatL2(DIM)
    index.add(x)
    work = f"faiss.IndexFlatL2, {ROWS:,} x {DIM}, queries: {queries:,}"
    measure(work, contender, partial(index.search, q[:queries], K), partial(check_recall, 0.999))


def test_hnsw(measure, report, contender):
    (x, q, _), module, work = data(), MODULES[contender], f"faiss.IndexHNSWFlat, {ROWS:,} x {DIM}, M=32"
    module.IndexHNSWFlat(DIM, 32).add(x[:20_000])  # compiles the kernels
    index = module.IndexHNSWFlat(DIM, 32)
    report(f"{work}, add", contender, seconds := timed(partial(index.add, x))[1])
    index.hnsw.efSearch = 64
    search = partial(index.search, q, K)
    measure(f"{work}, {len(q):,} queries at efSearch=64", contender, search, partial(check_recall, 0.9))
    print(f"{contender}: recall {recall(search()):.4f}")
    saving = timed(partial(module.serialize_index, index))[1]
    report(f"{work}, add and serialize_index", contender, seconds + saving)


@cache
def faiss_objective():
    return faiss.Kmeans(DIM, CLUSTERS).train(data()[0])


def test_kmeans(measure, contender):
    def check(objective):
        np.testing.assert_allclose(objective, faiss_objective(), 1e-2)

    train = partial(MODULES[contender].Kmeans(DIM, CLUSTERS).train, data()[0])
    measure(f"faiss.Kmeans, {ROWS:,} x {DIM}, k={CLUSTERS}", contender, train, check)
