"""Every threshold, and for each call an estimate of the seconds that the GPU would save.

An estimate takes the call's own arguments, and reads only their shapes. It gives None for a call that has no
work of its own, and raises `Lacking` for one that plainly cannot run on the GPU. `bench/test_accel.py` sets
the estimates beside measured times.
"""

import math
from typing import Any

# All of these are seconds. They picture a laptop: eight fast cores, and a GPU of about two teraflops.
LEAST_SAVING = 1e-2  # what a call must save, to cover its checks and its waits for the GPU
LEAST_FAISS_SAVING = 3e-3  # the same for an index, whose rows are on the GPU already
OPENING = 1.0  # importing the library and opening the device
COMPILING = 1.0  # the first call of each kind

LOOP_TERM = 2.5e-10  # one feature of one pair, in a loop on one core
BLAS_TERM = 1.5e-11  # the same, in a matrix product on all cores
FAISS_TERM = 3e-11  # the same, in Faiss
SPARSE_TERM = 1e-9  # a multiply-add with a sparse matrix
STORED_PAIR = 3e-9  # a pass of NumPy over one distance
RANKED_PAIR = 4e-10  # comparing one distance with a query's best
KERNEL_PAIR = 2e-8  # one term of a density
TREE_HIT, TREE_GROWTH = 1e-7, 1.4  # a row that a tree finds, and the factor on that for each feature

GPU_TERM, GPU_PAIR = 2e-12, 1e-11
GPU_STEP = 3e-4  # one iteration of a fit
GPU_TREE_ROW, GPU_TREE_SHARE = 5e-8, 0.1  # building a tree, and the share of the CPU's time that a walk takes
UPLOAD, DOWNLOAD = 3e-9, 1.5e-9  # one value, with its checks and conversions
KMEANS_UPLOAD = 1.5e-8  # the same, with the passes by which `kmeans` finds the rows' scale and variance

_FEW_PAIRS = 1024  # even long rows do not repay their upload with fewer
_TREE_DIM = 15  # scikit-learn scans longer rows
_USUAL_HITS, _USUAL_LLOYD_STEPS, _USUAL_NMF_STEPS = 20, 20, 100
_BY_PRODUCTS = ("euclidean", "l2", "sqeuclidean", "cosine")
# How many times as long as the Euclidean loop these metrics take, at least.
_SLOWER = {"canberra": 2, "jaccard": 4, "minkowski": 30, "mahalanobis": 30, "jensenshannon": 30}


class Lacking(Exception):
    """The GPU cannot do what this call asks. The message names the argument or the input."""


def _shape(rows: Any) -> tuple[int, float]:
    """Give the number of rows, and that of the values that one stores."""
    count, dim = rows.shape if hasattr(rows, "shape") else (len(rows), len(rows[0]))
    return count, rows.nnz / count if hasattr(type(rows), "nnz") else dim


def _term(metric: Any) -> float:
    """Give scikit-learn's time for one feature of one pair."""
    if callable(metric) or metric == "precomputed":
        raise Lacking("a function as the metric" if callable(metric) else "metric='precomputed'")
    return BLAS_TERM if metric in _BY_PRODUCTS else LOOP_TERM


def _gpu_scan(n: float, m: float, dim: float) -> float:
    return n * m * (dim * GPU_TERM + GPU_PAIR) + (n + m) * dim * UPLOAD


def _walks(n: int, m: int, dim: float, hits: int) -> float:
    """Give the time that a tree on the CPU takes for `n` queries."""
    return n * min((hits + 5) * TREE_HIT * math.pow(TREE_GROWTH, min(dim, 64) - 1), m * dim * LOOP_TERM * 2)


def _search(n: int, m: int, dim: float, hits: int, metric: Any, by_tree: bool) -> float:
    cpu, gpu = n * m * (dim * _term(metric) + RANKED_PAIR), _gpu_scan(n, m, dim)
    if by_tree:
        cpu = _walks(n, m, dim, hits)
        if dim <= _TREE_DIM:
            gpu = min(gpu, cpu * GPU_TREE_SHARE + (n + m) * GPU_TREE_ROW)
    return cpu - gpu - m * dim * UPLOAD - n * hits * DOWNLOAD  # the fitted rows are checked twice


def cdist(XA: Any, XB: Any, metric: Any = None, *, p: Any = 2, **_: Any) -> float:
    if len(XA) * len(XB) < _FEW_PAIRS:
        return 0
    _term(metric)
    (n, dim), m = _shape(XA), len(XB)
    slower = 1 if metric == "minkowski" and p in (1, 2, math.inf) else _SLOWER.get(metric, 1)
    return n * m * (dim * slower * LOOP_TERM - DOWNLOAD) - _gpu_scan(n, m, dim)


def pdist(X: Any, metric: Any = None, **options: Any) -> float:
    return cdist(X, X, metric, **options) / 2


def pairwise(X: Any, Y: Any = None, metric: Any = "euclidean", **_: Any) -> float:
    (n, dim), m = _shape(X), _shape(X if Y is None else Y)[0]
    return n * m * (dim * _term(metric) + STORED_PAIR - DOWNLOAD) - _gpu_scan(n, m, dim)


def silhouettes(X: Any, labels: Any, *, metric: Any = "euclidean", **_: Any) -> float:
    n, dim = _shape(X)
    return n * n * (dim * _term(metric) + 2 * STORED_PAIR) - _gpu_scan(n, n, dim)


def nearest(model: Any, X: Any = None, n_neighbors: Any = None, *_: Any, **__: Any) -> float:
    m, dim = _shape(model._fit_X)
    n, hits = m if X is None else _shape(X)[0], n_neighbors or model.n_neighbors
    return _search(n, m, dim, hits, model.effective_metric_, model._fit_method != "brute")


def within(model: Any, X: Any = None, *_: Any, **__: Any) -> float:
    return nearest(model, X, _USUAL_HITS)


def votes(model: Any, X: Any) -> float | None:
    # Only here may scikit-learn bypass `kneighbors`, which has its own switch. A subclass may replace that.
    may_bypass = model.weights == "uniform" and model._fit_method == "brute"
    is_inherited = model.kneighbors.__qualname__ == "KNeighborsMixin.kneighbors"
    return nearest(model, X) if may_bypass and is_inherited else None


def densities(model: Any, X: Any) -> float:
    n, (m, dim) = _shape(X)[0], model.tree_.data.shape
    is_pruned = model.atol or model.rtol or model.kernel not in ("gaussian", "exponential")
    cpu = _walks(n, m, dim, 5 * _USUAL_HITS) if is_pruned else n * m * (dim * LOOP_TERM + KERNEL_PAIR)
    return float(cpu - 2 * _gpu_scan(n, m, dim))


def _products(X: Any, columns: int, steps: float) -> float:
    """Give the saving of a fit that multiplies `X` by this many columns at each step."""
    (n, dim), term = _shape(X), SPARSE_TERM if hasattr(X, "nnz") else BLAS_TERM
    step = n * columns * (dim * (term - GPU_TERM) + RANKED_PAIR) + n * dim * LOOP_TERM
    return steps * (step - GPU_STEP) - n * dim * UPLOAD


def _assignments(X: Any, k: int, steps: int) -> float:
    return _products(X, k, steps) - math.prod(_shape(X)) * KMEANS_UPLOAD


def seeding(model: Any, X: Any, *, init: Any, **_: Any) -> float | None:
    if not isinstance(init, str) or init != "k-means++":
        return None
    k = int(model.n_clusters)
    trials = 2 + int(math.log(k))
    return _products(X, trials, k) + _shape(X)[0] * k * trials * STORED_PAIR


def lloyd(X: Any, sample_weight: Any, centers_init: Any, max_iter: int = 300, **_: Any) -> float:
    return _assignments(X, len(centers_init), min(max_iter, _USUAL_LLOYD_STEPS))


def labelling(X: Any, sample_weight: Any, centers: Any, *_: Any, **__: Any) -> float:
    return _assignments(X, len(centers), 1)


def centre_distances(model: Any, X: Any) -> float:
    return pairwise(X, model.cluster_centers_)


def nmf(X: Any, W: Any, H: Any, *_: Any, update_H: bool = True, **__: Any) -> float:
    return _products(X, len(H), 2 * _USUAL_NMF_STEPS) if update_H else W.size * len(H) * 20 * LOOP_TERM


def dbscan(model: Any, X: Any, *_: Any, **__: Any) -> float:
    n, dim = _shape(X)
    return _search(n, n, dim, _USUAL_HITS, model.metric, dim <= _TREE_DIM and model.algorithm != "brute")


def prim(
    X: Any, min_samples: int = 5, alpha: Any = 1, metric: Any = "euclidean", *_: Any, **__: Any
) -> float:
    _term(metric)
    n, dim = _shape(X)
    return n * n * (dim * LOOP_TERM + STORED_PAIR) - 4 * _gpu_scan(n, n, dim)


def boruvka(X: Any, min_samples: int, alpha: Any, metric: Any, *_: Any, **__: Any) -> float:
    n, dim = _shape(X)
    return 6 * _search(n, n, dim, min_samples, metric, by_tree=True)


def umap(model: Any, *_: Any, **__: Any) -> float:
    # Whatever the size, umap-learn's first call spends longer in numba than ours does in all.
    _term(model.metric)
    return math.inf
