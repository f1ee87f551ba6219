"""`Metric`, against NumPy."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_same_hits, far_clusters, gaussian
from tests.wide_values import assert_wide_calls
from wgpukernels.metrics.differences import with_difference
from wgpukernels.runtime.shaders import pipelines

CASES = {
    "a term that is not zero at zero": (
        wk.Metric("exp(-g * (a - b) * (a - b))", finish="1.0 - total / dim", params={"g": 0.5}),
        lambda a, b: 1 - np.exp(-0.5 * (a - b) ** 2).mean(-1),
    ),
    "the largest of negative terms": (
        wk.Metric("a - 2.0 * b - 30.0  // a is the query's", combine="max"),
        lambda a, b: (a - 2 * b - 30).max(-1),
    ),
    "the least of positive terms": (
        wk.Metric("abs(a - b) + params.w", combine="min", params={"w": 1}),
        lambda a, b: (np.abs(a - b) + 1).min(-1),
    ),
}


@pytest.mark.parametrize(
    ("case", "profile", "dim"),
    [*zip(CASES, ("tiny", "native", "native"), (139, 5, 70), strict=True)],
    indirect=["profile"],
)
def test_it_works_in_every_call(case, profile, dim):
    (metric, formula), x, y = CASES[case], gaussian(70, dim), gaussian(1500, dim, 1)
    expected = formula(x[:, None].astype(float), y)
    np.testing.assert_allclose(wk.cdist(x, wk.to_device(y), metric), expected, 1e-5, 1e-6)
    np.testing.assert_allclose(
        wk.pdist(x, metric), formula(x[:, None], x)[np.triu_indices(70, 1)], 1e-5, 1e-6
    )
    for count in (2, 70):
        distances, ids = wk.knn(x[:count], y, 4, metric)
        np.testing.assert_allclose(distances, np.sort(expected[:count])[:, :4], 1e-5, 1e-6)
        np.testing.assert_allclose(distances, np.take_along_axis(expected[:count], ids, 1), 1e-5, 1e-6)
    radius = np.quantile(expected, 0.01)
    counts = np.diff(wk.radius_search(x, y, radius, metric)[0])
    assert ((expected < radius - 1e-5).sum(1) <= counts).all() and (
        counts <= (expected < radius + 1e-5).sum(1)
    ).all()


def test_cityblock_has_the_built_in_bits():
    x, y, metric = gaussian(70, 200), gaussian(90, 200, 1), wk.Metric("abs(a - b)")
    np.testing.assert_array_equal(wk.cdist(x, y, metric), wk.cdist(x, y, "cityblock"))
    assert_same_hits(wk.knn(x, y, 3, metric), wk.knn(x, y, 3, "cityblock"))


@pytest.mark.parametrize(("term", "expected"), [("a * b", 11), ("a * b + 1.0", 13), ("a / b", 1 / 3 + 1 / 2)])
def test_padding_adds_nothing(term, expected):
    assert wk.cdist([[1, 2]], [[3, 4]], wk.Metric(term)) == pytest.approx(expected)


def test_wide_rows_are_narrowed_and_not_shifted():
    assert wk.cdist([[1e9, 1e9]], [[1e9 + 1, 1e9 + 1]], wk.Metric("a")) == 2e9


def test_a_difference_of_wide_values_is_exact():
    cityblock = wk.Metric("abs(a - b)")
    assert wk.cdist([[1.7e9]], [[1.7e9 + 30]], cityblock) == 30
    assert wk.pdist([[2**62], [2**62 + 30]], cityblock) == 30
    with pytest.raises(ValueError, match=r"vectors holds a value of magnitude 1e\+39"):
        wk.knn([0.1], [[1e39], [0.2]], 1, wk.Metric("min(abs(a - b), 1.0)"))


WIDE_CASES = {
    "differences alone": (
        wk.Metric("inverse_order + select(a - b, 2.0 * (b - a), a < b)", params={"inverse_order": 3}),
        lambda a, b: (3 + np.where(a < b, 2 * (b - a), a - b)).sum(-1),
    ),
    "differences and values": (
        wk.Metric("abs(b - a) / (abs(a) + 2.0 * abs(b))", combine="max"),
        lambda a, b: (np.abs(b - a) / (np.abs(a) + 2 * np.abs(b))).max(-1),
    ),
}


@pytest.mark.parametrize(
    ("case", "profile"), [*zip(WIDE_CASES, ("tiny", "native"), strict=True)], indirect=["profile"]
)
def test_wide_differences_are_exact_in_every_call(case, profile):
    (metric, formula), y = WIDE_CASES[case], far_clusters(1500, 11)
    assert_wide_calls(y, metric, formula(y[:70, None], y), 1e-5)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("1.0 + a - b + 2.0", "1.0 + d - 0.0 + 2.0"),
        ("f32(b>=a) * (b-a)", "f32(0.0>=d) * (0.0-d)"),
        ("f32(a - b < t && a != b)", "f32(d - 0.0 < t && d != 0.0)"),
        *((term, term) for term in ("2.0 * a - b", "1.0 - a - b", "-a - b", "a - b / 2.0", "beta - b")),
        *((term, term) for term in ("a - b2", "v.a - b", "f32(a < b + 1.0)", "f32(1.0 + a < b)")),
    ],
)
def test_only_whole_differences_are_rewritten(term, expected):
    assert with_difference(term, "d") == expected


def test_rounding_is_refused_only_where_it_would_show():
    metric = wk.Metric("abs(sqrt(a) - sqrt(b))")
    x = np.random.default_rng(0).random((300, 3))
    x[:, 2] = 1 - 1e-9 * x[:, 2]  # float32 merges these, but other columns set the rows apart
    expected = np.abs(np.sqrt(x[:, None]) - np.sqrt(x)).sum(-1)
    np.testing.assert_allclose(wk.cdist(x, x, metric), expected, atol=1e-6)
    np.testing.assert_allclose(wk.cdist(x, np.float32(x), metric), expected, atol=1e-6)
    x[:, 1] = 1.7e9 + np.arange(300)
    for call in (lambda: wk.pdist(x, metric), lambda: wk.knn(x[0], x, 1, metric)):
        with pytest.raises(ValueError, match=r"rounding to float32 merges .* column 1.*`a - b`"):
            call()
    with pytest.raises(ValueError, match="rounding to float32"):
        wk.cdist([[1.7e9]], [[1.7e9 + 30]], wk.Metric("max(a, b) - min(a, b)"))
    assert wk.pdist(np.float32(x), metric).shape == (300 * 299 // 2,)
    np.testing.assert_allclose(wk.cdist(x, x, wk.Metric("a * b")), x @ x.T, 1e-6)


@pytest.mark.parametrize("combine", ["sum", "min"])
def test_a_nan_is_never_a_neighbour(combine):
    metric, y = wk.Metric("sqrt(b - a)", combine=combine), np.arange(3000, dtype=np.float32)[:, None]
    x = y[::-60] - np.float32(0.25)
    assert np.isnan(wk.cdist(x[:1], y[:5], metric)).all()
    for count in (2, len(x)):
        ids = np.arange(2999, 0, -60)[:count, None] + np.arange(3)
        np.testing.assert_array_equal(wk.knn(x[:count], y, 3, metric).ids, np.where(ids < 3000, ids, -1))
    np.testing.assert_array_equal(np.diff(wk.radius_search(x, y, np.inf, metric)[0]), np.arange(1, 3000, 60))
    y[7] = np.nan
    for place in (np.asarray, wk.to_device):
        with pytest.raises(ValueError, match="row 7 of vectors holds NaN"):
            wk.knn(x, place(y), 1, metric)


def test_a_new_value_compiles_nothing():
    def scaled(value, **options):
        return wk.cdist([[1]], [[3]], wk.Metric("s * (b - a)", params={"s": value}), **options)

    assert scaled(2) == 4
    misses = wk.cache_info().misses
    assert scaled(3.5) == 7 and scaled(1, s=5) == 10 and wk.cache_info().misses == misses


def test_it_keeps_its_bounds_checks(monkeypatch):
    monkeypatch.setattr(pipelines, "TRUSTS_KERNELS", True)
    monkeypatch.setattr(
        pipelines.runtime, "unchecked_module", lambda *_: pytest.fail("the checks were dropped")
    )
    assert wk.cdist([[1e9]], [[0]], wk.Metric("array(0.0, 0.0)[u32(a)]")) == 0


def test_it_pickles():
    metric = CASES["a term that is not zero at zero"][0]
    copy = pickle.loads(pickle.dumps(metric))
    assert copy == metric and hash(copy) == hash(metric) and copy.params == {"g": 0.5}
    assert eval(repr(metric), vars(wk).copy()) == metric != wk.Metric(metric.term)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term": "abs(a - c)"}, r"line 1 of term(.|\n)*abs\(a - c\)(.|\n)*`c`"),
        ({"term": "abs(a - b"}, r"line 1 of term(.|\n)*abs\(a - b"),
        ({"term": "a *\n  (b + 1u)"}, r"line 2 of term(.|\n)*\(b \+ 1u\)"),
        ({"finish": "sqrt(sum)"}, r"line 1 of finish(.|\n)*sqrt\(sum\)"),
        ({"term": "params.dim"}, "line 1 of term"),
        ({"term": "a; b"}, "one WGSL expression"),
        ({"term": " // nothing"}, "term is empty"),
        ({"term": "dpdx(a)"}, r"dpdx\(a\)(.|\n)*(forbidden|cannot be used)"),
        ({"term": "(" * 500 + "a" + ")" * 500}, "nest at most 32"),
        ({"term": "a+" * 50_000 + "a"}, "at most 500 operators"),
        ({"term": "a /* b"}, "does not end"),
        ({"term": "a\0"}, "NUL"),
        ({"combine": "mean"}, "combine must be one of sum, max, min"),
        ({"params": {"a": 1}}, "names other than"),
        ({"params": {"loop": 1}}, "loop"),
    ],
)
def test_a_mistake_shows_the_users_line(options, message):
    with pytest.raises(ValueError, match=message):
        wk.cdist([[1]], [[2]], wk.Metric(**{"term": "a", **options}))


def test_weights_and_indexes_are_refused():
    with pytest.raises(TypeError, match="takes no argument 'w'"):
        wk.pdist([[1], [2]], wk.Metric("a"), w=[1])
    with pytest.raises(ValueError, match="metric must be one of cosine"):
        wk.FlatIndex(3, wk.Metric("a"))
