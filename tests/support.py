"""Data and oracles that several test files use."""

import os
import re
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import faiss
import hnswlib
import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array
from scipy.spatial import distance

import wgpukernels as wk
from bench.vectors import manifold
from wgpukernels.runtime.backend.library import runtime
from wgpukernels.runtime.device import current_device

ROOT = Path(__file__).parent.parent
WGSL = ROOT / "wgpukernels/wgsl"
TEMPLATES = sorted(path.relative_to(WGSL).as_posix() for path in WGSL.rglob("*.wgsl"))
KERNELS = [path for path in TEMPLATES if "lib" not in path.split("/")]
SPACES = {"euclidean": "l2", "cosine": "cosine", "dot": "ip"}
QUICK = {"M": 8, "ef_construction": 32}
KINDS = {"flat": wk.FlatIndex, "hnsw": partial(wk.HNSWIndex, **QUICK)}
EAGER_TREES = {
    **dict.fromkeys(("tree_rows", "tree_queries", "tree_pairs", "kept_tree_pairs"), 0),
    **dict.fromkeys(("tree_rows_per_step", "tree_pairs_per_step"), 1),
}
COUNTING = ("hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def gaussian(rows, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, dim), np.float32)


def blobs(rows, dim, count, seed=0):
    """Shuffled clusters of uneven sizes and spreads, of which some touch and some are far apart."""
    rng = np.random.default_rng(seed)
    centres, spreads = rng.uniform(-12, 12, (count, dim)), rng.uniform(0.3, 1.5, (count, 1))
    labels = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 4)))
    return (centres[labels] + spreads[labels] * rng.standard_normal((rows, dim))).astype(np.float32)


def fingerprints(rows, bits, seed=0):
    """Bool rows that are noisy copies of a few patterns."""
    rng = np.random.default_rng(seed)
    patterns = np.random.default_rng(bits).random((20, bits)) < 0.3
    return patterns[rng.integers(20, size=rows)] ^ (rng.random((rows, bits)) < 0.1)


def cone(rows, dim, seed=0):
    """Rows with neighbours, a common offset and a few large columns, as embeddings have."""
    sizes = np.where(np.arange(dim) % 17 == 3, np.float32(4), np.float32(1))
    return manifold(rows, dim, seed) * sizes + 2 * gaussian(1, dim, 99)


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def exact(a, b, metric, **options):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if metric == "dot":
        return -(a @ b.T)
    with warnings.catch_warnings(action="ignore"):
        expected = distance.cdist(a, b, metric, **options)
    if metric == "jensenshannon":  # SciPy takes the root of a sum that rounding can make negative
        expected[np.isnan(expected) & np.isfinite(a).all(axis=1)[:, None] & np.isfinite(b).all(axis=1)] = 0
    return expected


def tolerance(a, b, metric, expected, p=2, w=None):
    """The documented error bound of each pair."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    dim = a.shape[1]
    bound = max(1e-5, dim * 2.0**-25)
    if metric in ("cosine", "correlation", "jensenshannon"):
        return np.full(expected.shape, bound)
    if metric == "dot":
        return dim * 2.0**-24 * -exact(np.abs(a), np.abs(b), "dot")
    if metric == "dice" and w is None:
        sizes = np.abs(a) @ np.abs(1 - b).T + np.abs(1 - a) @ np.abs(b).T
        with np.errstate(all="ignore"):
            sums, magnitudes = (x.sum(axis=1)[:, None] + y.sum(axis=1) for x, y in ((a, b), (abs(a), abs(b))))
            return np.nan_to_num(2 * bound * (sizes + np.abs(expected) * magnitudes) / np.abs(sums))
    if metric in COUNTING and w is None and (metric != "yule" or dim <= 4096):
        return expected * 2.0**-24
    if metric in (*COUNTING, "braycurtis", "canberra", "dice"):
        return expected * bound * (8 if metric == "yule" else 4)
    if metric == "mahalanobis":
        return expected * bound + 2.0**-22 * np.nanmax(expected, initial=0)
    return expected * bound / min(p, 1)


def assert_close(got, expected, allowed):
    got = np.asarray(got)
    assert got.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    np.testing.assert_array_less(
        np.abs(got[finite] - expected[finite]), np.nextafter(allowed[finite], np.inf)
    )


def assert_distances(got, a, b, metric, **options):
    """Check a dense or a condensed result against float64."""
    expected = exact(a, b, metric, **options)
    allowed = tolerance(a, b, metric, expected, **options)
    if np.ndim(got) == 1:
        upper = np.triu_indices(len(a), 1)
        expected, allowed = expected[upper], allowed[upper]
    assert_close(got, expected, allowed)
    assert metric in ("dot", "dice") or not (np.asarray(got) < 0).any()


def faiss_index(x, metric="euclidean", M=16, ef_construction=60):
    kind = faiss.METRIC_L2 if metric == "euclidean" else faiss.METRIC_INNER_PRODUCT
    index = faiss.IndexHNSWFlat(x.shape[1], M, kind)
    index.hnsw.efConstruction = ef_construction
    index.add(unit(x) if metric == "cosine" else x)
    return index


def hnswlib_index(x, metric="euclidean", ids=None, M=16, ef_construction=60):
    index = hnswlib.Index(SPACES[metric], x.shape[1])
    index.init_index(len(x) + 10, M=M, ef_construction=ef_construction)
    if len(x):
        index.add_items(x, ids, num_threads=1)
    return index


def nearest(queries, x, k, metric="euclidean"):
    return np.argsort(exact(queries, x, metric), axis=1, kind="stable")[:, :k]


def search_distances(queries, x, metric="euclidean", **options):
    """As `exact`, but a row with no direction is at distance 1, and 0 / 0 is 0."""
    with np.errstate(all="ignore"):
        distances = exact(queries, x, metric, **options)
    return np.where(np.isnan(distances), float(metric in ("cosine", "correlation")), distances)


def assert_nearest(found, queries, x, metric="euclidean", ids=None, **options):
    """Check exact search: true distances, in order, with no nearer row left out."""
    distances, got = map(np.asarray, found)
    assert distances.dtype == np.float32 and got.dtype == np.int64
    assert distances.shape == got.shape and len(got) == len(queries)
    hits = min(got.shape[1], len(x))
    assert (got[:, hits:] == -1).all() and np.isposinf(distances[:, hits:]).all()
    if not hits:
        return
    distances, rows = distances[:, :hits], got[:, :hits]
    if ids is not None:
        order = np.argsort(ids)
        rows = order[np.searchsorted(ids, rows, sorter=order)]
        np.testing.assert_array_equal(np.asarray(ids)[rows], got[:, :hits])
    assert (rows >= 0).all()
    expected = search_distances(queries, x, metric, **options)
    allowed = tolerance(queries, x, metric, expected, **options)
    assert_close(distances, *(np.take_along_axis(each, rows, 1) for each in (expected, allowed)))
    closer, tied = distances[:, :-1] < distances[:, 1:], distances[:, :-1] == distances[:, 1:]
    assert (closer | (tied & (rows[:, :-1] < rows[:, 1:]))).all()
    left_out = expected + allowed
    np.put_along_axis(left_out, rows, np.inf, 1)
    assert (left_out.min(axis=1) >= np.take_along_axis(expected - allowed, rows, 1).max(axis=1)).all()


def assert_follows_a_dictionary(index, steps, odds, octaves, id_range, **search_options):
    """Add, replace, remove and compact at these odds, with up to 2**octaves rows at a time."""
    rng, model = np.random.default_rng(0), {}
    for step in range(steps):
        action = rng.choice(["add", "replace", "remove", "compact"], p=odds)
        rows = gaussian(int(2 ** rng.uniform(0, octaves)), index.dim, step).round()
        if action == "remove":
            gone = rng.permutation(list(model))[: len(model) // 3]
            index.remove(gone)
            model = {key: row for key, row in model.items() if key not in set(gone)}
        elif action == "compact":
            index.compact()
        else:
            ids = rng.integers(0, id_range, len(rows)) if action == "replace" else None
            given = wk.to_device(rows) if step % 2 else rows
            for key, row in zip(index.add(given, ids, replace=action == "replace"), rows, strict=True):
                model.pop(key, None)
                model[key] = row
        assert len(index) == len(model)
        stored = np.reshape(list(model.values()), (-1, index.dim))
        found = index.search(rows[:3], 7, **search_options)
        assert_nearest(found, rows[:3], stored, index.metric, np.array(list(model)))
    np.testing.assert_array_equal(index.get(list(model)), stored)


def filled(kind, x, metric="euclidean", **options):
    index = KINDS[kind](x.shape[1], metric, **options)
    index.add(x)
    return index


def recall(ids, truth):
    return (np.asarray(ids)[:, :, None] == truth[:, None, :]).any(axis=1).mean()


def peer_recalls(x, queries, truth, metric, efs, **options):
    """The better of Faiss and hnswlib at each ef."""
    first, second = faiss_index(x, metric, **options), hnswlib_index(x, metric, **options)
    for ef in efs:
        first.hnsw.efSearch = ef
        second.set_ef(ef)
        found = first.search(queries, 10)[1], second.knn_query(queries, 10)[0].astype(np.int64)
        yield max(recall(ids, truth) for ids in found)


def assert_connected(index):
    """Every node of the base layer can be reached from every other, and no list repeats a node."""
    links = index.__getstate__()["base_links"]
    sources, slots = np.nonzero(links != 2**32 - 1)
    targets = links[sources, slots] % 2**30
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (len(links),) * 2)
    assert graph.max() <= 1 and not graph.diagonal().any()
    assert csgraph.connected_components(graph, connection="strong")[0] == 1


def node_count(index):
    """The nodes of a graph, with the removed ones that it has not yet reclaimed."""
    return len(index.__getstate__()["base_links"])


def assert_same_index(first, second):
    expected = second.__getstate__()
    for name, array in first.__getstate__().items():
        np.testing.assert_array_equal(array, expected[name], err_msg=name)


def has_timestamps():
    return "timestamp-query" in current_device().handle.features


def doc_examples(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    return "\n".join(each for each in examples if "wk.profile(" not in each or has_timestamps())


def only_under(name):
    """Mark a test of something that only one runtime has."""
    return pytest.mark.skipif(name != runtime.NAME, reason=f"it is particular to {name}")


def lose_device(device):
    """Lose a device as a driver would. Dawn's `destroy` will not do, since it also frees mapped memory."""
    if runtime.NAME == "wgpu":
        device.handle.destroy()
        return
    api = runtime.api()
    name = api.to_c_string_view("wgpuDeviceForceLoss")
    kind = "void (*)(WGPUDevice, WGPUDeviceLostReason, WGPUStringView)"
    force = api.ffi.cast(kind, api.lib.wgpuGetProcAddress(name))
    force(device.handle._internal, api.lib.WGPUDeviceLostReason_Unknown, name)


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


def far_clusters(rows, dim, seed=0):
    """float64 rows in turn from five clusters, whose offsets are up to 10**13 times their spreads."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((5, dim)) * np.array([0, 1e3, 1e7, 1e13, 1e-6])[:, None]
    cluster = np.arange(rows) % 5
    return centres[cluster] + rng.standard_normal((rows, dim)) * np.array([1, 1, 1, 1, 1e-15])[cluster, None]


def sites():
    """Map coordinates in metres: 700 points at each of three sites."""
    corners = np.repeat([[500_000, 4_100_000], [320_000, 5_800_000], [700_000, 1_200_000]], 700, axis=0)
    return corners + np.random.default_rng(0).uniform(0, 30, corners.shape)


def unix_times():
    """5,000 times, and queries near 20 of them with one more at 0."""
    x = 1.7e9 + np.sort(np.random.default_rng(0).uniform(0, 5000, (5000, 1)), 0)
    return x, np.vstack([x[100:2100:100] + 0.01, [0]])


def assert_same_hits(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=isinstance(got, np.ndarray))


def assert_within(hits, queries, x, radius, metric="euclidean", ids=None):
    assert_hits(hits, search_distances(queries, x, metric), radius, np.arange(len(x)) if ids is None else ids)


def assert_hits(hits, expected, radius, ids):
    """Check a radius search against all distances. A pair within rounding of it may go either way."""
    (offsets, distances, found), ids = map(np.asarray, hits), np.asarray(ids)
    slack = 1e-5 * max(abs(radius), 1)
    assert len(offsets) == len(expected) + 1 and offsets[-1] == len(distances) == len(found)
    for row, start, stop in zip(expected, offsets, offsets[1:], strict=False):
        by_id, some = dict(zip(ids.tolist(), row, strict=True)), found[start:stop].tolist()
        assert set(ids[row < radius - slack]) <= set(some) <= set(ids[row <= radius + slack])
        assert len(set(some)) == len(some) and (np.diff(distances[start:stop]) >= 0).all()
        np.testing.assert_allclose(distances[start:stop], [by_id[each] for each in some], 1e-5, slack)
