"""What released versions wrote still opens, and programs written for them still run.

Each folder of `tests/fixtures/` is named for the commit that wrote it. Never regenerate a fixture.
"""

import inspect
import io
import pickle
import pkgutil

import numpy as np
import pytest
from sklearn import neighbors

import wgpukernels as wk
from tests.support import ROOT, nearest

FIXTURES = ROOT / "tests/fixtures"
INDEXES = sorted([*FIXTURES.rglob("flat-*"), *FIXTURES.rglob("hnsw-*")])
SIGNATURES = [line for path in FIXTURES.rglob("signatures.txt") for line in path.read_text().splitlines()]
CHANGED_DEFAULTS = {"storage": None}  # see CHANGELOG.md
ROWS = np.arange(40 * 5).reshape(40, 5) ** 2 % 101

# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name, release="0a70d42"):
    return pickle.loads((FIXTURES / release / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("path", INDEXES, ids=lambda path: path.relative_to(FIXTURES).as_posix())
def test_indexes_open_whole(path):
    """Each index held `ROWS` under the ids 0, 10, 20 and so on, and then lost the id 0."""
    x = ROWS + 10**9 * ("shifted" in path.name)
    if "twins" in path.name:
        x[30:] = x[1]
    metric = next((name for name in ("cosine", "dot") if name in path.name), "euclidean")
    index = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else wk.load_index(path)
    assert type(index) is (wk.HNSWIndex if "hnsw" in path.name else wk.FlatIndex)
    assert (len(index), index.dim, index.metric) == (39, 5, metric)
    assert index.storage == ("float16" if "float16" in path.name else "float32")
    np.testing.assert_array_equal(index.search(x, 3).ids, 10 * (nearest(x, x[1:], 3, metric) + 1))
    np.testing.assert_array_equal(index.get(range(10, 400, 10)), x[1:])
    if "hnsw" in path.name:
        assert (index.M, index.ef_construction, index.ef) == (4, 60, 50)
        assert index.seed == (0 if "v1" in path.name else 7)
    new = x[0] + (1000 if metric == "dot" else 1)
    assert index.add(new).tolist() == [391]
    assert index.search(new, 1).ids.tolist() == [391]


@pytest.mark.parametrize("path", sorted(FIXTURES.rglob("v3-*")), ids=lambda path: path.name)
def test_compressed_indexes_open_whole(path):
    """As above. Codes mean something only under the rotation that made them, so this pins that too."""
    _, kind, storage, metric, *refine = path.stem.split("-")
    x = ROWS[:, np.arange(37) % 5] * np.arange(37) % 101
    x = x > 50 if storage == "bits" else x
    index = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else wk.load_index(path, mmap=True)
    assert type(index) is (wk.HNSWIndex if kind == "hnsw" else wk.FlatIndex) and len(index) == 39
    assert (index.storage, index.metric, index.refine) == (storage, metric, *(refine or [None]))
    error = np.linalg.norm(index.get(range(10, 400, 10)) - x[1:].astype(float)) / np.linalg.norm(x)
    assert error <= (0 if refine else {"bits": 0, "int8": 0.005, "int4": 0.06, "int1": 0.25}[storage])
    found = index.search(x[1:], 1, **{"oversample": 1} if refine else {})
    np.testing.assert_array_equal(x[found.ids[:, 0] // 10], x[1:])
    assert index.add(x[0]).tolist() == index.search(x[0], 1).ids.tolist() == [391]


@pytest.mark.parametrize("path", sorted(FIXTURES.rglob("v4-*")), ids=lambda path: path.name)
def test_indexes_with_several_axes_open_whole(path):
    """Each is int4, and was given the two halves of these rows in turn."""
    x = np.arange(140 * 37).reshape(140, 37) ** 2 % 101 + np.arange(140)[:, None] * np.arange(37) % 89
    x += np.where((np.arange(140)[:, None] < 70) | (np.arange(37) % 2 == 1), 1000, -1000)
    index = wk.load_index(path)
    np.testing.assert_array_equal(index.get(range(10)), x[:10])
    assert np.abs(index.get(range(140)) - x).mean() < 5
    found = index.search(x[::10], 140)
    assert found.ids[:, 0].tolist() == list(range(0, 140, 10))
    true = np.linalg.norm(x[::10, None] - x[found.ids], axis=2)
    np.testing.assert_allclose(found.distances[:, 1:], true[:, 1:], rtol=0.1)


@pytest.mark.parametrize("release", ["9ca45a2", "0a70d42"])
def test_pickled_results(release):
    values = unpickled("stored-results", release)
    assert type(values["Neighbors"]) is wk.Neighbors
    np.testing.assert_array_equal(values["Neighbors"].ids, nearest(ROWS[:2], ROWS, 3))
    assert values["LayoutKey"] == wk.LayoutKey(3, 1, 2)
    assert (values["DeviceInfo"].name, values["DeviceInfo"].backend) == ("GPU", "Vulkan")
    assert (values["CacheInfo"].hits, values["CacheInfo"].layouts) == (4, 1)
    fit = values["Factorization"]
    assert fit.n_iter == 3 and fit.error == pytest.approx(((ROWS - fit.w @ fit.h) ** 2).sum(), rel=1e-5)


@pytest.mark.parametrize("release", ["9ca45a2", "0a70d42"])
def test_pickled_estimators(release):
    x = ROWS.astype(float)
    exact, approximate, nearest_graph, radius_graph = unpickled("estimators", release)
    for estimator in (exact, approximate):
        np.testing.assert_array_equal(estimator.kneighbors(x)[1], nearest(x, x, 3))
    for ours, theirs in (
        (nearest_graph, neighbors.KNeighborsTransformer(n_neighbors=3)),
        (radius_graph, neighbors.RadiusNeighborsTransformer(radius=50)),
    ):
        np.testing.assert_allclose(ours.transform(x).toarray(), theirs.fit_transform(x).toarray(), rtol=1e-6)


def test_pickled_fits():
    x, fits = ROWS.astype(float), unpickled("fits")
    np.testing.assert_array_equal(
        fits["KMeans"].predict(x), nearest(x, fits["KMeans"].cluster_centers_, 1)[:, 0]
    )
    np.testing.assert_array_equal(fits["Clustering"].labels, nearest(x, fits["Clustering"].centers, 1)[:, 0])
    error = np.linalg.norm(x - fits["NMF"].transform(x) @ fits["NMF"].components_)
    assert error == pytest.approx(fits["NMF"].reconstruction_err_, rel=1e-3)
    np.testing.assert_array_equal(fits["with Metric"].kneighbors(x)[1], nearest(x, x, 3, "cityblock"))


def test_pickled_arrays():
    arrays = unpickled("arrays")
    assert all(
        type(each) is wk.DeviceArray for each in (arrays["rows"], arrays["view"], *arrays["Neighbors"])
    )
    np.testing.assert_array_equal(arrays["rows"], ROWS)
    np.testing.assert_array_equal(arrays["view"], ROWS[3:5])
    np.testing.assert_array_equal(arrays["Neighbors"].ids, nearest(ROWS[:2], ROWS, 3))


def test_pickled_user_code():
    code, x = unpickled("user-code"), wk.to_device([1.0, 2.0])
    assert wk.cdist([[1, 2]], [[4, 0]], code["Metric"]).tolist() == [[10]]
    code["Kernel"](2, x=x)
    assert np.asarray(x).tolist() == [2, 4]


def test_new_pickles_name_only_public_paths():
    modules = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    stored = [
        unpickled(name) for name in ("stored-results", "estimators", "fits", "arrays", "user-code", "flat-v1")
    ]
    Listing(io.BytesIO(pickle.dumps([stored, [getattr(wk, name) for name in wk.__all__]]))).load()
    assert {each for each in modules if "wgpukernels" in each} == {
        "wgpukernels",
        "wgpukernels.integrations.sklearn",
    }


@pytest.mark.parametrize("line", SIGNATURES, ids=lambda line: line.partition("(")[0])
def test_signatures_only_gain_optional_parameters(line):
    name, _, parameters = line.partition("(")
    value = pkgutil.resolve_name(name)
    if not parameters:
        return
    released = inspect.signature(eval(f"lambda {parameters[:-1]}: None")).parameters
    current = inspect.signature(value).parameters
    for place, old in enumerate(released.values()):
        assert current[old.name].kind == old.kind
        expected = CHANGED_DEFAULTS.get(old.name, old.default)
        assert old.default is old.empty or current[old.name].default == expected
        assert old.kind != old.POSITIONAL_OR_KEYWORD or list(current)[place] == old.name
    for new in current.values():
        assert new.name in released or new.default is not new.empty or new.kind == new.VAR_KEYWORD
