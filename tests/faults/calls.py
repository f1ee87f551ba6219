"""One call of each kind, and indexes to make them on, for tests that inject a fault at every step."""

import dataclasses
import pickle
from functools import partial

import numpy as np
from scipy import sparse

import wgpukernels as wk
from tests.support import KINDS as PLAIN_KINDS
from tests.support import gaussian
from wgpukernels.index.storage.row_access import encoded_rows

X, MORE = gaussian(150, 8), gaussian(200, 8, 1)
KINDS = PLAIN_KINDS | {"refined": partial(wk.FlatIndex, storage="int1", refine="float32")}

CALLS = {
    "to_device": lambda x: wk.to_device(x),
    "cdist": lambda x: wk.cdist(x, x),
    "pdist": lambda x: wk.pdist(x),
    "squareform": lambda x: wk.squareform(wk.pdist(x)),
    "cosine_similarity": lambda x: wk.cosine_similarity(x[0], x),
    "normalize": lambda x: wk.normalize(x),
    "similarity_scores": lambda x: wk.similarity_scores(x, "cosine"),
    "topk": lambda x: wk.topk(x, 3)[1],
    "filter_by_similarity": lambda x: wk.filter_by_similarity(x[0], 0.5),
    "knn": lambda x: wk.knn(x[:3], x, 3).ids,
    "radius_search": lambda x: wk.radius_search(x[:3], x, 1.5)[2],
    "knn_graph": lambda x: wk.knn_graph(x, 3).ids,
    "pairs_within": lambda x: wk.pairs_within(x, 1.5).j,
    "connected_components": lambda x: wk.connected_components(len(x), *wk.knn(x[:2], x, 3).ids),
    "cdist_reduce": lambda x: wk.cdist_reduce(x, x),
    "silhouette_samples": lambda x: wk.silhouette_samples(x, np.arange(len(x)) % 2),
    "maxsim": lambda x: wk.maxsim(x[:3], x, [1, len(x) - 1]),
    "sum": lambda x: wk.sum(x),
    "nmf": lambda x: wk.nmf(x, 2, max_iter=2).w,
    "sparse knn": lambda x: wk.knn(sparse.csr_array(X[:3]), x, 3).ids,
    "kmeans": lambda x: wk.kmeans(x, 2, max_iter=1).labels,
    "dbscan": lambda x: wk.dbscan(x[:20], 2.5, 3).labels,
    "umap": lambda x: wk.umap(x[:20], n_epochs=2, init="random"),
    "hdbscan": lambda x: wk.hdbscan(x[:20], 3).labels,
}
INDEX_CALLS = {
    "add a few": lambda index: index.add(MORE[:3], [1, 500, 501], replace=True),
    "add resident": lambda index: index.add(wk.to_device(MORE[:3])),
    "add many": lambda index: index.add(MORE),
    "compact": lambda index: index.compact(),
    "search": lambda index: index.search(MORE[:3], 5),
    "search one": lambda index: index.search(MORE[0], 5),
    "search each": lambda index: index.search(MORE[:2], 5, allow=[range(20), None], exclude=[[1], range(70)]),
    "search allowed": lambda index: index.search(MORE[:3], 5, allow=range(20)),
}


def sample_index(kind, *options, **named):
    """It has a removed row and room to grow, so a few more rows change its links in place."""
    index = KINDS[kind](8, *options, **named)
    index.add(X[:-1])
    index.add(X[-1])
    index.remove(0)
    return index


def assert_state(index, expected):
    state = index.__getstate__()
    assert state.keys() == expected.keys()
    for name, array in state.items():
        np.testing.assert_array_equal(array, expected[name], err_msg=name)


def assert_copy_is_the_devices(index):
    contents = index._on_device()
    rows = np.arange(contents.rows.count)
    resident = encoded_rows(dataclasses.replace(contents.rows, host=None), rows).whole()
    np.testing.assert_array_equal(encoded_rows(contents.rows, rows).whole(), resident)
    if isinstance(index, wk.HNSWIndex):
        for kept, links in zip(contents.host_links.layers(), contents.links.download(), strict=True):
            np.testing.assert_array_equal(kept, links)


def uploaded(pickled):
    index = pickle.loads(pickled)
    index._on_device()
    return index
