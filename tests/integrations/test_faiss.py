"""The stand-in for the `faiss` module, beside Faiss itself."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import faiss as real
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import blobs, gaussian, lose_device, recall, run_python
from wgpukernels.integrations import faiss, routing

L2, IP = real.METRIC_L2, real.METRIC_INNER_PRODUCT
DIM = 16
X, Q = gaussian(300, DIM), gaussian(7, DIM, 1)


class Routes(list):
    """Records what each call lacked, and sends to the GPU those that `allows` does."""

    def allows(self):
        return True

    def __call__(self, name, work, lacking=None):
        self.append(lacking)
        return lacking is None and self.allows()

    @property
    def all_on_gpu(self):
        return bool(self) and not any(self)


@pytest.fixture
def routes(monkeypatch):
    monkeypatch.setattr(routing, "runs_on_gpu", recorded := Routes())
    return recorded


def pair(description, metric=L2, x=X):
    """Give our index and Faiss's. Under an id map, the ids are 1000, 1002 and so on."""
    indexes = [module.index_factory(x.shape[1], description, metric) for module in (faiss, real)]
    for index in indexes:
        index.train(x)
        index.add_with_ids(x, 1000 + 2 * np.arange(len(x))) if "IDMap" in description else index.add(x)
    return indexes


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 2e-5, 2e-5)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_same_but_for_ties(ours, theirs, k, params=None):
    got, (scores, ids) = ours.search(Q, k, params=params), theirs.search(Q, k + 1, params=params)
    gaps = np.abs(np.diff(scores.astype(np.float64), prepend=np.inf))
    clear = (np.minimum(gaps[:, :-1], gaps[:, 1:]) > 1e-4) | (np.abs(scores[:, :k]) > 1e38)
    assert_same([got[0], got[1][clear]], [scores[:, :k], ids[:, :k][clear]])


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except Exception as error:
        return type(error), str(error)


def selector(rng, ids):
    """Draw a selector of any kind, which picks among these ids."""
    some, top = np.unique(rng.choice(ids, len(ids) // 2 + 1)), int(ids.max())
    some = some[some >= 0]
    kinds = [
        real.IDSelectorAll,
        lambda: real.IDSelectorRange(top // 4, top // 2),
        lambda: real.IDSelectorBatch(some),
        lambda: real.IDSelectorArray(some),
        lambda: real.IDSelectorBitmap(rng.integers(256, size=abs(top) // 8 + 1, dtype=np.uint8)),
        lambda: real.IDSelectorNot(real.IDSelectorBatch(some)),
        lambda: real.IDSelectorAnd(selector(rng, ids), selector(rng, ids)),
        lambda: real.IDSelectorXOr(selector(rng, ids), real.IDSelectorBatch(some)),
    ]
    return kinds[rng.integers(len(kinds))]()


@pytest.mark.parametrize("mixed", [False, True], ids=["gpu", "mixed"])
@pytest.mark.parametrize(
    ("description", "metric"),
    [
        *(("Flat", L2), ("Flat", IP), ("IDMap,Flat", IP), ("IDMap2,Flat", L2)),
        *(("SQ8", L2), ("SQ4", IP), ("IDMap2,SQfp16", L2)),
    ],
)
def test_random_operations(routes, description, metric, mixed):
    rng, mapped = np.random.default_rng([len(description), metric, mixed]), "IDMap" in description
    routes.allows = lambda: not mixed or rng.random() < 0.5

    def new_pair():
        """Faiss merges only indexes of one class, and a pickle turns an IndexFlat into its subclass."""
        return [pickle.loads(pickle.dumps(index)) for index in pair(description, metric, X[:40])]

    ours, theirs = both = new_pair()

    def add(indexes):
        x = rng.uniform(-1.5, 1.5, (rng.integers(30), 2 * DIM))[:, ::2]  # float64, with gaps
        ids = rng.integers(-20, 400, len(x))  # some are repeated, or negative
        for index in indexes:
            index.add_with_ids(x, ids) if mapped else index.add(x)

    for step in rng.choice(["add", "remove", "merge", "reset", "copy"], 25, p=[0.4, 0.3, 0.15, 0.05, 0.1]):
        ids = real.vector_to_array(theirs.id_map) if mapped else np.arange(theirs.ntotal)
        if step == "add" or not len(ids):
            add(both)
        elif step == "remove":
            removed = rng.choice(ids, 5) if rng.random() < 0.7 else selector(rng, ids)
            assert ours.remove_ids(removed) == theirs.remove_ids(removed)
        elif step == "merge":
            others = new_pair()
            for other in others:
                other.reset()
            add(others)
            others[0].search(Q, 1)
            for index, other in zip(both, others, strict=True):
                index.merge_from(other)
            add(others)
            assert_same_but_for_ties(*others, 3)
        elif step == "reset":
            ours.reset(), theirs.reset()
        else:
            ours = both[0] = [pickle.loads(pickle.dumps(ours)), faiss.clone_index(ours)][rng.integers(2)]
        np.testing.assert_array_equal(faiss.serialize_index(ours), real.serialize_index(theirs))
        ids = real.vector_to_array(theirs.id_map) if mapped else np.arange(theirs.ntotal)
        params = real.SearchParameters(sel=selector(rng, ids)) if len(ids) and rng.random() < 0.5 else None
        assert_same_but_for_ties(ours, theirs, int(rng.choice([1, 5, 90])), params)
        radius, scores = rng.uniform(15, 30) if metric == L2 else rng.uniform(-2, 5), theirs.search(Q, 999)[0]
        while (np.abs(scores - radius) < 1e-3).any():
            radius += 0.01
        assert_same(*(index.range_search(Q, radius, params=params) for index in both))
    assert routes.all_on_gpu


def test_the_kernels_do_the_work(launches):
    def launched(call, *arguments):
        launches.clear()
        call(*arguments)
        return sum(launches.values())

    flat, graph = pair("Flat")[0], faiss.IndexIDMap(faiss.IndexHNSWFlat(DIM, 8))
    assert launched(graph.add_with_ids, X, np.arange(300)) and graph._twin.hnsw.levels.size() == 0
    assert launched(flat.search, X, 3) and launched(graph.search, X, 3) and launched(flat.range_search, Q, 9)
    assert launched(faiss.knn, Q, X, 3) and launched(faiss.Kmeans(DIM, 4).train, X)


@pytest.mark.parametrize("qtype", ["6bit", "bf16", "8bit_uniform", "4bit_uniform", "8bit_direct"])
def test_other_quantizers(routes, qtype):
    both = [m.IndexScalarQuantizer(DIM, getattr(real.ScalarQuantizer, f"QT_{qtype}")) for m in (faiss, real)]
    for index in both:
        index.sq.rangestat_arg = 0.1
        index.train(np.abs(X) * 20), index.add(np.abs(X) * 20)
    # On some processors Faiss rounds queries to bf16, which holds these exactly.
    assert_same(*(index.search(np.round(np.abs(Q) * 40) / 2, 4) for index in both))
    assert routes.all_on_gpu == (qtype != "8bit_direct")  # under which Faiss rounds the queries too


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("bits", [8, 72])
def test_binary(routes, bits, mapped):
    rng = np.random.default_rng(0)
    x, q = (rng.integers(256, size=(n, bits // 8), dtype=np.uint8) for n in (60, 5))
    both = [m.IndexBinaryFlat(bits) for m in (faiss, real)]
    if mapped:
        both = [faiss.IndexBinaryIDMap2(both[0]), real.IndexBinaryIDMap2(both[1])]
    for rows in (x[:40], x[40:]):
        for index in both:
            index.add_with_ids(rows, np.arange(len(rows)) * 3) if mapped else index.add(rows)
        assert_same(*(index.search(q, 70) for index in both))
        for params in (None, real.SearchParameters(sel=real.IDSelectorRange(5, 20))):
            for radius in (0, 1, bits // 2, bits + 1):
                assert_same(*(index.range_search(q, radius, params=params) for index in both))
            assert_same(*(index.search(q, 30, params=params) for index in both))
        assert len({index.remove_ids(np.array([0, 3])) for index in both}) == 1
        assert_same(*([index.assign(q, 2), index.reconstruct(6)] for index in both))
    assert_same(pickle.loads(pickle.dumps(both[0])).search(q, 4), both[1].search(q, 4))
    assert routes.all_on_gpu


@pytest.mark.parametrize("scale", [1, 0.25])
@pytest.mark.parametrize("metric", [L2, IP])
def test_a_range_excludes_its_boundary(routes, metric, scale):
    x = np.random.default_rng(0).integers(-3, 4, (200, 6)).astype(np.float32) * scale
    both = pair("Flat", metric, x)
    for radius in np.arange(-2, 30) * scale**2:
        for got, expected in zip(*(index.range_search(x[:9], radius) for index in both), strict=True):
            np.testing.assert_allclose(got, expected, 1e-6)
    if scale == 1:
        np.testing.assert_array_equal(*(index.search(x[:9], 50)[0] for index in both))
    assert routes.all_on_gpu


def test_outputs_and_other_forms_of_search(routes):
    both = pair("IDMap2,Flat", x=X[:5])
    outputs = {"D": np.empty((7, 8), np.float32), "I": np.empty((7, 8), np.int64)}
    assert both[0].search(Q, 8, **outputs)[1] is outputs["I"]
    assert_same(outputs.values(), both[1].search(Q, 8))
    assert_same(*(index.search_and_reconstruct(Q, 8) for index in both))
    assert_same(*([index.assign(Q, 2)] for index in both))
    by_id = real.IDSelectorRange(1001, 1005)
    for sel in (real.PyCallbackIDSelector(lambda id: id > 1003), real.IDSelectorTranslated(both[1], by_id)):
        assert_same(*(index.search(Q, 4, params=real.SearchParameters(sel=sel)) for index in both))
    assert routes.all_on_gpu


@pytest.mark.parametrize("description", ["Flat", "HNSW8", "IDMap,Flat"])
@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.search(Q[0], 3),
        lambda index: index.search(Q[:, :3], 3),
        lambda index: index.search(Q, 0),
        lambda index: index.search(Q.tolist(), 3),
        lambda index: index.search(Q, 3, D=np.empty((7, 3))),
        lambda index: index.search(Q, 3, params=5),
        lambda index: index.range_search(Q, 3, params=5),
        lambda index: index.add(X[:, :3]),
        lambda index: index.add(X) or index.add_with_ids(X, np.arange(300)),
        lambda index: index.merge_from(real.IndexFlatL2(3)),
        lambda index: setattr(index, "nprobe", 3),
    ],
)
def test_errors_are_those_of_faiss(description, call):
    ours, theirs = (outcome(call, index) for index in pair(description, x=X[:20]))
    assert ours == theirs and issubclass(ours[0], Exception)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e30])
def test_values_that_are_not_ordinary(routes, bad):
    x, q = X[:20].copy(), Q.copy()
    x[3, 1] = q[2, 0] = bad
    for rows, queries in ((x, Q), (X[:20], q), (X[:20], Q[:0])):
        ours, theirs = pair("Flat", x=rows)
        assert_same(ours.search(queries, 25), theirs.search(queries, 25))
        assert_same(faiss.knn(queries, rows, 25), real.knn(queries, rows, 25))
    ours, theirs = pair("Flat", x=x)
    ours.search(Q, 1), ours.remove_ids(np.array([3])), theirs.remove_ids(np.array([3])), routes.clear()
    assert_same(ours.search(Q, 5), theirs.search(Q, 5))
    assert routes.all_on_gpu


@pytest.mark.parametrize("metric", [L2, IP, real.METRIC_L1])
def test_knn_and_other_metrics(routes, metric):
    x = X[:30].astype(np.float64)
    assert_same(faiss.knn(Q, x, 40, metric), real.knn(Q, x, 40, metric))
    assert_same(*(index.search(Q, 4) for index in pair("Flat", metric)))
    assert routes.all_on_gpu == (metric != real.METRIC_L1)


def change_by_view(index):
    rows = real.rev_swig_ptr(index.get_xb(), X.size)
    return lambda: np.negative(rows, out=rows)


def change_by_codes(index):
    codes = index.codes
    return lambda: real.copy_array_to_vector(X[::-1].copy().view(np.uint8).ravel(), codes)


def change_by_wrapper(wrap):
    def keep(index):
        outer = wrap(index)
        return lambda: (outer.reset(), outer.add(X[::-1]))

    return keep


def shards(index):
    (outer := real.IndexShards(DIM)).add_shard(index)
    return outer


def change_by_training(index):
    inverted = real.IndexIVFFlat(index, DIM, 3)
    return lambda: (setattr(inverted, "is_trained", False), inverted.train(X))


@pytest.mark.parametrize(
    "keep",
    [
        *(change_by_view, change_by_codes, change_by_training),
        *map(change_by_wrapper, (real.IndexPreTransform, shards, real.downcast_index, faiss.downcast_index)),
        lambda index: lambda: real.Clustering(DIM, 4).train(X, index),
        lambda index: lambda: real.IndexFlat(DIM).merge_from(index) or index.add(X[::-1]),
        lambda index: lambda: setattr(index, "metric_type", IP),
        lambda index: lambda: index.permute_entries(np.arange(300)[::-1]),
    ],
)
def test_no_change_is_missed(keep):
    both = pair("Flat")
    before, changes = both[0].search(Q, 3), [keep(index) for index in both]
    both[0].search(Q, 3)
    for change in changes:
        change()
    assert_same(after := both[0].search(Q, 3), both[1].search(Q, 3))
    assert (after[1] != before[1]).any()


def test_an_id_map_and_its_index_stay_in_step(routes):
    inner = faiss.IndexFlatL2(DIM)
    outer = faiss.IndexIDMap(inner)
    outer.add_with_ids(X, np.arange(300) + 1000)
    assert inner.search(X[5:6], 1)[1] == 5
    outer.remove_ids(np.array([1000]))
    assert outer.index.search(X[5:6], 1)[1] == inner.search(X[5:6], 1)[1] == 4
    faiss.downcast_index(outer.index).permute_entries(np.arange(299)[::-1])
    faiss.copy_array_to_vector(np.arange(299) * 2, outer.id_map)
    assert outer.search(X[299:], 1)[1] == 0 and outer.search(X[1:2], 1)[1] == 596
    assert routes.all_on_gpu


@pytest.mark.parametrize(
    ("description", "metric"), [("HNSW8", L2), ("HNSW8", IP), ("IDMap2,HNSW8,SQ8", L2), ("HNSW8,SQ4", L2)]
)
def test_a_graph_is_built_and_searched_on_either_side(routes, description, metric):
    x, q = gaussian(600, DIM), gaussian(60, DIM, 1)
    ours, theirs = (module.index_factory(DIM, description, metric) for module in (faiss, real))
    mapped, params = "IDMap" in description, real.SearchParametersHNSW(efSearch=64)
    ours.train(x), theirs.train(x)
    for part, on_gpu in zip(np.split(np.arange(600), 4), [False, True, False, True], strict=True):
        routes.allows = lambda on_gpu=on_gpu: on_gpu
        for index in (ours, theirs):
            index.add_with_ids(x[part], part) if mapped else index.add(x[part])
        np.testing.assert_array_equal(rows := ours.reconstruct_n(), theirs.reconstruct_n())
        truth = real.knn(q, rows, 5, metric)[1]
        for searches_on_gpu in (True, False):
            routes.allows = lambda on_gpu=searches_on_gpu: on_gpu
            scores, ids = ours.search(q, 5, params=params)
            assert recall(ids, truth) > max(recall(theirs.search(q, 5, params=params)[1], truth) - 0.02, 0.9)
            terms = (q[:, None] - rows[ids]) ** 2 if metric == L2 else q[:, None] * rows[ids]
            np.testing.assert_allclose(scores, terms.sum(axis=2), 2e-5, 2e-5)
    assert routes.all_on_gpu


def test_a_graph_takes_its_settings_and_selectors(routes):
    x, q = gaussian(600, DIM), gaussian(60, DIM, 1)
    truth, index = real.knn(q, x, 3)[1], faiss.IndexHNSWFlat(DIM, 4)
    index.hnsw.efConstruction, index.hnsw.efSearch, index.verbose = 50, 3, False
    index.add(x)
    assert index._twin._gpu.ef_construction == 50 and index._twin._gpu.M == 4
    narrow = recall(index.search(q, 3)[1], truth)
    faiss.ParameterSpace().set_index_parameter(index, "efSearch", 200)
    assert narrow < 0.9 and recall(index.search(q, 3)[1], truth) > 0.98
    params = faiss.SearchParametersHNSW(efSearch=200, sel=faiss.IDSelectorRange(0, 100))
    assert recall(index.search(q, 3, params=params)[1], real.knn(q, x[:100], 3)[1]) > 0.98
    assert_same(index.range_search(q, 12), pair("Flat", x=x)[1].range_search(q, 12))
    with pytest.raises(RuntimeError, match="remove_ids"):
        index.remove_ids(np.array([1]))
    assert routes.all_on_gpu


def test_reading_a_graph_keeps_it_on_the_gpu(routes, tmp_path):
    index = faiss.IndexHNSWFlat(DIM, 8)
    hnsw, levels = index.hnsw, index.hnsw.levels
    for count in (100, 200, 300):
        index.add(X[count - 100 : count])
        reads = {100: levels.size, 200: lambda: len(faiss.vector_to_array(levels)), 300: lambda: index.ntotal}
        assert reads[count]() == count
    real.write_index(index, path := str(tmp_path / "index.faiss"))
    assert hnsw.entry_point >= 0 and index.storage.ntotal == 300 and "IndexHNSWFlat" in repr(index)
    for other in (real.read_index(path), faiss.read_index(path), copy.copy(index), copy.deepcopy(index)):
        assert recall(other.search(X, 1)[1], np.arange(300)[:, None]) > 0.97
    for ours in (wk.load_index(index), wk.HNSWIndex.from_faiss(index)):
        assert ours.search(X[7], 1).ids == 7
    index.search(Q, 1)
    assert routes.all_on_gpu


def test_a_graph_that_faiss_keeps_is_complete_and_fresh():
    index = pair("HNSW8")[0]
    assert recall(real.IndexPreTransform(index).search(X, 1)[1], np.arange(300)[:, None]) > 0.97
    index = pair("HNSW8")[0]
    storage = index.storage
    index.search(Q, 1)
    real.rev_swig_ptr(faiss.downcast_index(storage).get_xb(), X.size)[:] = 0
    np.testing.assert_allclose(index.search(Q, 1)[0][:, 0], (Q * Q).sum(axis=1), 1e-5)


def test_a_graph_keeps_rows_that_the_gpu_refuses(routes):
    x = X.copy()
    x[250, 0] = np.inf
    index = pair("IDMap2,HNSW8", x=x[:200])[0]
    index.add_with_ids(x[200:], 1000 + 2 * np.arange(200, 300))
    assert index.ntotal == 300 and "inf" in routes[-1]
    np.testing.assert_array_equal(index.index.reconstruct_n(), x)
    assert recall(index.search(X, 1)[1], 1000 + 2 * np.arange(300)[:, None]) > 0.95


def test_an_interrupted_addition_to_a_graph_is_completed(routes, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    index = pair("HNSW8", x=X[:200])[0]
    monkeypatch.setattr(wk.HNSWIndex, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        index.add(X[200:])
    add = real.IndexHNSWFlat.add

    def interrupt_linking(native, rows):
        """Faiss gives every new row a level before it links any."""
        native.storage.add(rows)
        native.hnsw.prepare_level_tab(len(rows), False)
        raise KeyboardInterrupt

    monkeypatch.setattr(real.IndexHNSWFlat, "add", interrupt_linking)
    with pytest.raises(KeyboardInterrupt):
        faiss.serialize_index(index)
    monkeypatch.setattr(real.IndexHNSWFlat, "add", add)
    saved = real.deserialize_index(faiss.serialize_index(index))
    assert recall(saved.search(X, 1)[1], np.arange(300)[:, None]) > 0.97
    np.testing.assert_array_equal(saved.reconstruct_n(), X)


def test_the_calls_that_torch_utils_makes(routes):
    graph, ids, pointer = faiss.index_factory(DIM, "IDMap,HNSW8"), np.arange(300) + 50, real.swig_ptr
    flat, scores, labels = faiss.IndexFlatL2(DIM), np.empty(300, np.float32), np.empty(300, np.int64)
    flat.add_ex(300, pointer(X), real.Float32)
    graph.add_with_ids_ex(300, pointer(X), real.Float32, pointer(ids))
    for index, expected in ((flat, ids - 50), (graph, ids)):
        index.search_ex(300, pointer(X), real.Float32, 1, pointer(scores), pointer(labels))
        assert (labels == expected).mean() > 0.97
    assert routes.all_on_gpu and graph._twin.has_unlinked_rows


@pytest.mark.parametrize("description", ["Flat", "HNSW8"])
def test_an_index_that_does_not_fit_stays_in_faiss(monkeypatch, open_device, description):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", "2000000")
    open_device()
    x = gaussian(700, 1024)
    with pytest.warns(RuntimeWarning, match="runs in Faiss") as caught:
        ours, theirs = pair(description, x=x)
        for _ in range(2):
            # Faiss's threads build another graph each time, so only the widest beam is sure to agree.
            params = real.SearchParametersHNSW(efSearch=700)
            assert_same(*(index.search(x[:2], 1, params=params)[1:] for index in (ours, theirs)))
    assert len(caught) == 1


def test_a_lost_device_loses_no_rows(routes, open_device):
    device = open_device()
    ours, theirs = pair("Flat")
    ours.search(Q, 3)
    assert ours._twin._gpu._contents.rows.host is None
    lose_device(device)
    with pytest.warns(RuntimeWarning, match="lost"):
        assert_same(ours.search(Q, 3), theirs.search(Q, 3))
    routes.clear()
    assert_same(ours.search(Q, 3), theirs.search(Q, 3))
    assert routes.all_on_gpu


def test_a_dropped_index_frees_its_copy_at_once():
    index = pair("IDMap,HNSW8")[0]
    twin = weakref.ref(index._twin)
    gc.disable()
    try:
        del index
        assert twin() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("description", ["Flat", "HNSW8"])
def test_threads_search_at_once(routes, description):
    index = pair(description)[0]
    params, choices = real.SearchParametersHNSW(efSearch=100), iter(range(1000))
    routes.allows = lambda: next(choices) % 3
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda row: index.search(X[row : row + 1], 1, params=params)[1], range(60)))
    assert np.ravel(found).tolist() == list(range(60))


class Tagged(faiss.IndexFlatL2):
    tag = None


def test_classes_and_names_behave_as_in_faiss():
    flat, inverted = faiss.IndexFlatL2(DIM), faiss.index_factory(DIM, "IDMap,IVF2,Flat")
    assert all(isinstance(flat, kind) for kind in (faiss.IndexFlat, faiss.Index, real.IndexFlatL2))
    assert isinstance(real.IndexFlatIP(2), faiss.IndexFlat) and issubclass(
        faiss.IndexIDMap2, faiss.IndexIDMap
    )
    assert not isinstance(flat, faiss.IndexFlatIP | Tagged)
    inverted.train(X), inverted.add_with_ids(X, np.arange(300) + 5)
    assert inverted.search(X[:1], 1)[1] == 5 and faiss.extract_index_ivf(inverted).nlist == 2
    assert faiss.IndexPQ is real.IndexPQ and set(dir(real)) <= set(dir(faiss))
    assert faiss.IndexHNSWFlat().ntotal == 0
    (tagged := Tagged(DIM)).add(X)
    assert type(copied := copy.deepcopy(tagged)) is Tagged and copied.search(X[3:4], 1)[1] == 3


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, {}),
        ({"spherical": True, "nredo": 3}, {}),
        ({"nredo": 3, "niter": 2, "seed": 5, "verbose": True}, {}),
        ({"max_points_per_centroid": 50}, {"weights": np.arange(600, dtype=np.float32) % 7}),
        ({"int_centroids": True}, {"init_centroids": np.eye(3, DIM, dtype=np.float32)}),
    ],
)
def test_kmeans(routes, options, arguments):
    x = (blobs(600, DIM, 5) + 0.3 * gaussian(600, DIM)).astype(np.float32)
    x *= 10 / x.std()
    both = ours, theirs = [module.Kmeans(DIM, 5, **{"niter": 3, **options}) for module in (faiss, real)]
    np.testing.assert_allclose(*(each.train(x, **arguments) for each in both), 1e-4)
    np.testing.assert_allclose(ours.centroids, theirs.centroids, 1e-4, 1e-4)
    assert (ours.centroids.dtype, ours.obj.dtype) == (theirs.centroids.dtype, theirs.obj.dtype)
    # Rounding decides whether the last steps of a settled fit count as changes.
    np.testing.assert_allclose(ours.obj[:2], theirs.obj[:2], 1e-4)
    first, expected = (each.iteration_stats[0] for each in both)
    assert first.keys() == expected.keys()
    assert first["imbalance_factor"] == pytest.approx(expected["imbalance_factor"])
    np.testing.assert_array_equal(*(each.index.search(x, 1)[1] for each in both))
    np.testing.assert_array_equal(*(each.assign(x)[1] for each in both))
    assert routes.all_on_gpu


def test_kmeans_reports_every_iteration_and_fills_empty_clusters(routes):
    both = [module.Kmeans(DIM, 5, niter=4, nredo=3) for module in (faiss, real)]
    for each in both:
        each.train(X)
    np.testing.assert_allclose(both[0].obj, both[1].obj, 1e-5)
    fit = faiss.Kmeans(DIM, 4, niter=300)
    fit.train(X, init_centroids=np.vstack([X[:3], X[:1] + 99]))
    assert fit.iteration_stats[0]["nsplit"] == 1 and len(set(fit.assign(X)[1])) == 4 and len(fit.obj) < 300
    assert routes.all_on_gpu


def test_kmeans_leaves_to_faiss_what_it_lacks(routes):
    bad = X.copy()
    bad[299, 0] = np.nan
    for x, k, options in ((bad, 4, {}), (bad, 4, {"max_points_per_centroid": 5}), (X[:3], 4, {})):
        ours, theirs = (outcome(module.Kmeans(DIM, k, **options).train, x) for module in (faiss, real))
        assert ours == theirs and ours[0] is RuntimeError
    both = [module.Kmeans(DIM, 4, frozen_centroids=True) for module in (faiss, real)]
    assert len({each.train(X, init_centroids=X[:2]) for each in both}) == 1
    routes.clear()
    assert_same(*(each.index.search(Q, 2) for each in both))
    assert routes.all_on_gpu


INSTALLED = """
import pickle, sys
import numpy as np
from wgpukernels.integrations import faiss as ours, routing
real, sys.modules["faiss"] = sys.modules["faiss"], ours
import faiss, faiss.contrib.inspect_tools
from faiss import IndexHNSWFlat, swig_ptr
from faiss.contrib.exhaustive_search import knn_ground_truth
assert faiss is ours and faiss.__version__ == real.__version__
assert hasattr(faiss, "StandardGpuResources") == hasattr(real, "StandardGpuResources")

usual, routing.runs_on_gpu = routing.runs_on_gpu, lambda *arguments: False
x = np.random.default_rng(0).random((50, 8), np.float32)
index = IndexHNSWFlat(8, 8)
index.add(x), index.search(x, 1), faiss.knn(x, x, 1), faiss.Kmeans(8, 1).train(x)
assert knn_ground_truth(x[:3], [x], 1)[1].ravel().tolist() == [0, 1, 2]
pickled = pickle.dumps(index)
assert b"wgpukernels" not in pickled and type(pickle.loads(pickled)) is IndexHNSWFlat
assert not {"wgpu", "wgpukernels.runtime"} & set(sys.modules)

routing.runs_on_gpu = usual
import wgpukernels as wk
faiss.write_index(index, sys.argv[1])
for source in (index, sys.argv[1]):
    assert len(wk.load_index(source)) == 50
assert wk.HNSWIndex.from_faiss(index).to_faiss().search(x[4:5], 1)[1] == 4
sys.modules["faiss"] = real
assert type(pickle.loads(pickled)) is real.IndexHNSWFlat
"""


def test_it_can_be_installed_as_faiss(tmp_path):
    result = run_python("-c", INSTALLED, str(tmp_path / "index.faiss"))
    assert result.returncode == 0, result.stderr
