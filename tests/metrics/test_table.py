"""A metric is one row of the table. These tests add some by that recipe."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import QUICK, assert_distances, assert_nearest, gaussian, nearest, recall
from wgpukernels.inputs.rows import Rows
from wgpukernels.metrics.formula import PLAIN, Formula
from wgpukernels.metrics.spec import Family, IndexSupport, MetricSpec, Weighting
from wgpukernels.metrics.table import METRICS
from wgpukernels.runtime.shaders import templates

X, Y = gaussian(70, 9), gaussian(3000, 9, 1)
CLIPPED = Formula(PLAIN, "sum + min(abs(a - b), 1.0)", cost=3)


@pytest.fixture
def add(monkeypatch):
    return lambda metric: monkeypatch.setitem(METRICS, metric.name, metric)


def test_no_two_metrics_share_a_name():
    names = [name for metric in METRICS.values() for name in (metric.name, *metric.aliases)]
    assert len(names) == len(set(names)) and names == [name.lower() for name in names]


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.slow
def test_every_path_agrees(name):
    """This shows a wrong family, or a term that counts the padding, which differs between paths."""
    x, y = np.maximum(X, 0) + np.eye(1, 9), np.maximum(Y, 0) + np.eye(1, 9)
    if name == "haversine":
        x, y = X[:, :2] / 4, Y[:, :2] / 4
    options = {"seuclidean": {"V": np.ones(9)}, "mahalanobis": {"VI": np.eye(9)}}.get(name, {})
    matrix = np.sort(np.nan_to_num(wk.cdist(x, y, name, **options)))
    np.testing.assert_allclose(
        wk.knn(x, y, 4, name, **options).distances, matrix[:, :4], rtol=1e-4, atol=1e-5
    )
    radius = float(np.median(matrix[:, 20]))
    counts = np.diff(wk.radius_search(x, y, radius, name, **options)[0])
    assert ((matrix <= radius - 1e-4).sum(1) <= counts).all() and (
        counts <= (matrix <= radius + 1e-4).sum(1)
    ).all()


def test_constants_are_floats_that_no_kernel_parameter_can_replace(add):
    add(
        MetricSpec(
            "times", CLIPPED._replace(finish="sum * params.metric_rows"), constants={"rows": np.int8(2)}
        )
    )
    expected = 2 * np.minimum(np.abs(X[:, None].astype(np.float64) - Y), 1).sum(-1)
    np.testing.assert_allclose(wk.knn(X, Y, 4, "times").distances, np.sort(expected)[:, :4], rtol=1e-5)


def test_a_transform_gets_float64(add):
    add(MetricSpec("roots", METRICS["euclidean"].formula, transform=np.sqrt))
    x = np.arange(250, dtype=np.uint8).reshape(-1, 5)
    np.testing.assert_allclose(
        wk.pdist(x, "roots"), wk.pdist(np.sqrt(x.astype(np.float64)).astype(np.float32))
    )


def test_a_new_metric_works_in_every_call(add):
    weighting = Weighting(CLIPPED._replace(accumulate="sum + w * min(abs(a - b), 1.0)"))
    add(MetricSpec("clipped", CLIPPED, aliases=("clip",), invariance="translation", weighting=weighting))
    terms, weights = np.minimum(np.abs(X[:, None].astype(np.float64) - Y), 1), np.arange(9.0)
    for options, expected in (({}, terms.sum(-1)), ({"w": weights}, terms @ weights)):
        np.testing.assert_allclose(wk.cdist(X, Y, "CLIP", **options), expected, rtol=1e-5)
        found = wk.knn(X, Y, 4, "clipped", **options)
        np.testing.assert_allclose(found.distances, np.sort(expected)[:, :4], rtol=1e-5)


def test_what_a_row_does_not_declare_is_refused_by_name(add, monkeypatch):
    add(MetricSpec("clipped", CLIPPED))
    with pytest.raises(TypeError, match="'clipped' takes no argument 'w'"):
        wk.cdist(X, Y, "clipped", w=np.ones(9))
    with pytest.raises(
        ValueError, match="metric must be one of cosine, euclidean, dot, hamming, jaccard, got 'clipped'"
    ):
        wk.FlatIndex(9, "clipped")
    with pytest.raises(ValueError, match="no `configure`"):
        MetricSpec("clipped", CLIPPED, options=("delta",))
    monkeypatch.setattr(
        templates, "render", inspect.unwrap(templates.render)
    )  # keeps it from `--save-shaders`
    add(MetricSpec("unweighted", CLIPPED._replace(accumulate="sum + w * abs(a - b)")))
    with pytest.raises(wk.DeviceError, match="`w`"):
        wk.cdist(X, Y, "unweighted")
    with pytest.raises(ValueError, match="an index cannot take metric 'chebyshev'"):
        replace(METRICS["chebyshev"], index=IndexSupport("-distance"))


@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize("transform", [lambda rows: np.hstack([rows, rows**2]), lambda rows: rows[:, ::2]])
def test_a_transform_may_change_the_width(add, transform, place):
    euclidean = METRICS["euclidean"]
    add(
        MetricSpec(
            "mapped",
            euclidean.formula,
            family=Family.EUCLIDEAN,
            transform=transform,
            weighting=euclidean.weighting,
        )
    )
    assert_distances(wk.cdist(place(X), Y, "mapped"), transform(X), transform(Y), "euclidean")
    assert_distances(wk.pdist(place(X), "mapped"), transform(X), transform(X), "euclidean")
    assert_nearest(wk.knn(X, place(Y), 4, "mapped"), transform(X), transform(Y))
    with pytest.raises(ValueError, match="changes the number of columns"):
        wk.cdist(X, Y, "mapped", w=np.ones(9))


def test_rows_refuse_a_transform_of_an_undeclared_width():
    with pytest.raises(ValueError, match=r"shape \(70, 3\), not \(70, 9\)"):
        Rows("x", X, lambda rows: rows[:, :3]).read(slice(None))


def test_index_support_is_one_field(add, tmp_path):
    add(replace(METRICS["cityblock"], index=IndexSupport("-distance")))
    flat = wk.FlatIndex(9, "l1")
    flat.add(Y)
    assert_nearest(flat.search(X, 4), X, Y, "cityblock")
    wk.hnsw_build(Y[:500], "l1", **QUICK).save(tmp_path / "index")
    graph = wk.load_index(tmp_path / "index")
    assert recall(graph.search(X, 4).ids, nearest(X, Y[:500], 4, "cityblock")) >= 0.98
    assert wk.similarity_scores([2.0], "l1") == -2
    with pytest.raises(ValueError, match="no counterpart"):
        graph.to_faiss()
