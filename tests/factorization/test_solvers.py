"""Coordinate descent, penalties, fixed H, SVD starts and sparse V, against scikit-learn in float64."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import non_negative_factorization
from sklearn.decomposition._nmf import _initialize_nmf

import wgpukernels as wk

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
ROWS, COLUMNS, RANK = 700, 330, 11
V = RNG.gamma(0.3, size=(ROWS, 6)) @ RNG.gamma(0.3, size=(6, COLUMNS)) + 0.1 * RNG.random((ROWS, COLUMNS))
V *= RNG.random(V.shape) < np.append(np.ones(2), np.full(COLUMNS - 2, 0.2))
V[0], V[5], V[:, 7] = 1, 0, 0
W, H = RNG.random((ROWS, RANK)), RNG.random((RANK, COLUMNS))
METHODS = [("mu", "frobenius"), ("mu", "kullback-leibler"), ("cd", "frobenius")]


def peer(v, solver, loss, alphas=(0, 0), **options):
    fixed = not options.get("update_H", True)
    return non_negative_factorization(
        v,
        None if fixed else W.copy(),
        H.copy(),
        RANK,
        init="custom",
        solver=solver,
        beta_loss=loss,
        alpha_W=alphas[0],
        alpha_H=alphas[1],
        l1_ratio=0.25,
        **options,
    )


def assert_follows(fit, expected, v=V, loss="frobenius"):
    w, h, n_iter = expected
    assert fit.n_iter == n_iter
    np.testing.assert_allclose(fit.w, w, rtol=1e-3, atol=2e-4 * w.max())
    np.testing.assert_allclose(fit.h, h, rtol=1e-3, atol=2e-4 * h.max())
    measure = wk.reconstruction_error if loss == "frobenius" else wk.kl_divergence
    assert fit.error == pytest.approx(measure(v, w @ h), rel=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(("solver", "loss"), METHODS)
def test_penalties_follow_scikit_learn(solver, loss, form):
    strengths = np.array([0.002 * COLUMNS, 0.005 * ROWS])
    options = {"max_iter": 6, "tol": 0}
    fit = wk.nmf(
        form(V), RANK, solver=solver, loss=loss, init=(W, H), l1=strengths / 4, l2=0.75 * strengths, **options
    )
    assert_follows(fit, peer(V, solver, loss, (0.002, 0.005), **options), loss=loss)


@pytest.mark.parametrize(("solver", "loss"), METHODS)
def test_small_buffers_give_the_same(tiny, solver, loss):
    tall = np.tile(V, (2, 4))
    start, options = (np.tile(W, (2, 1)), np.tile(H, 4)), {"solver": solver, "loss": loss, "max_iter": 2}
    dense, fit = (wk.nmf(form(tall), RANK, init=start, **options) for form in (np.asarray, sparse.csr_array))
    assert_follows(fit, (dense.w, dense.h, 2), tall, loss)


@pytest.mark.parametrize(("solver", "loss"), METHODS)
def test_a_fixed_h_transforms_rows_and_stops_as_scikit_learn(solver, loss):
    fit = wk.nmf(sparse.csr_array(V), RANK, solver=solver, loss=loss, h=H, tol=1e-3)
    assert_follows(fit, peer(V, solver, loss, update_H=False, tol=1e-3), loss=loss)
    np.testing.assert_array_equal(fit.h, H.astype(np.float32))


def test_descent_stops_as_scikit_learn_and_needs_fewer_iterations():
    fit = wk.nmf(V, RANK, solver="cd", init=(W, H), tol=2e-3)
    assert_follows(fit, peer(V, "cd", "frobenius", tol=2e-3))
    assert (
        3 < fit.n_iter < 200
        and fit.error < wk.nmf(V, RANK, init=(W, H), max_iter=2 * fit.n_iter, tol=0).error
    )


@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_a_shuffled_descent_takes_scikit_learns_steps(profile):
    options = {"shuffle": True, "max_iter": 5, "tol": 0}
    fit = wk.nmf(V, RANK, solver="cd", init=(W, H), seed=3, **options)
    assert_follows(fit, peer(V, "cd", "frobenius", random_state=3, **options))


def test_a_large_fixed_h_does_not_stop_the_updates_early():
    plain, large = (wk.nmf(V, RANK, h=H * scale) for scale in (1, 10_000))
    assert large.error == pytest.approx(plain.error, rel=1e-3)


@pytest.mark.parametrize("init", ["nndsvda", "nndsvdar"])
@pytest.mark.parametrize("scale", [1e-5, 255, 1e12])
def test_filled_starts_follow_the_scale_of_v(init, scale):
    plain, scaled = (wk.nmf(V[:90] / V[:90].max() * each, 3, init=init, max_iter=0) for each in (1, scale))
    assert plain.w.all() and plain.h.all()
    np.testing.assert_allclose(scaled.w @ scaled.h / scale, plain.w @ plain.h, atol=1e-3)


def test_updates_warn_that_they_cannot_move_the_zeros_of_a_start():
    with pytest.warns(UserWarning, match="keeps the zeros") as caught:
        wk.nmf(V, 2, init="nndsvd", max_iter=1)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.slow
def test_a_rank_whose_descent_takes_several_launches(launches):
    h = np.eye(2000, dtype=np.float32)
    v = RNG.random((3, 2000))
    np.testing.assert_allclose(wk.nmf(v, 2000, solver="cd", h=h, max_iter=1).w, v, rtol=1e-6)
    assert launches["descend"] == 2


@pytest.mark.parametrize(("v_scale", "h_scale"), [(1e20, 1), (1e-20, 1e9), (1, 1e-12)])
def test_a_fixed_h_may_have_any_scale(v_scale, h_scale):
    options, w_scale = {"solver": "cd", "max_iter": 10, "tol": 0}, v_scale / h_scale
    expected = wk.nmf(V, RANK, h=H, l2=2, **options)
    fit = wk.nmf(V * v_scale, RANK, h=H * h_scale, l2=2 * h_scale**2, **options)
    np.testing.assert_allclose(fit.w / np.float64(w_scale), expected.w, atol=1e-5)
    assert fit.error / v_scale**2 == pytest.approx(expected.error, rel=1e-5)


@pytest.mark.slow
def test_with_a_fixed_h_change_watches_w():
    fit = wk.nmf(wk.to_device(V), RANK, h=H, stop="change", tol=1e-2)
    earlier = wk.nmf(V, RANK, h=H, tol=0, max_iter=fit.n_iter - 10)
    assert fit.n_iter > 10 and np.abs(np.asarray(fit.w) - earlier.w).max() < 1e-2
    np.testing.assert_array_equal(wk.nmf(V, RANK, h=H, init=(earlier.w, None), max_iter=10).w, fit.w)


@pytest.mark.parametrize(("init", "form"), [("nndsvd", np.asarray), ("nndsvda", sparse.csr_array)])
@pytest.mark.parametrize("profile", ["native", "tiny"], indirect=True)
def test_svd_starts_are_scikit_learns(profile, init, form):
    """The singular values fall a thousandfold."""
    left, right = (RNG.random((count, 6)) * (RNG.random((count, 6)) < 0.3) for count in (1500, 300))
    v = left * 4.0 ** -np.arange(6) @ right.T
    fit, expected = wk.nmf(form(v), 6, init=init, max_iter=0), _initialize_nmf(v, 6, init, random_state=0)
    for got, factor in zip((fit.w, fit.h), expected, strict=True):
        assert np.mean(np.abs(got - factor) < 1e-4) > 0.995  # a value at the threshold may be filled


@pytest.mark.parametrize(
    "v", [np.zeros((9, 7)), np.ones((9, 7)), sparse.csr_array((9, 7)), np.eye(7)], ids=type
)
@pytest.mark.parametrize("solver", ["mu", "cd"])
def test_v_may_have_a_lower_rank(v, solver):
    fit = wk.nmf(v, 7, init="nndsvda", solver=solver)
    assert np.isfinite(fit.w).all() and np.isfinite(fit.h).all() and fit.error < 0.5


@pytest.mark.slow
def test_a_sparse_fit_is_never_dense(open_device, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(64 << 20))
    open_device()
    v = sparse.random_array((100_000, 100_000), density=1e-6, rng=0) * 1e5
    fit = wk.nmf(v, 2, loss="kl", max_iter=2)
    assert fit.w.sum(axis=0, dtype=float) @ fit.h.sum(axis=1, dtype=float) == pytest.approx(v.sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "cd", "loss": "kl"}, "only the frobenius loss"),
        ({"solver": "hals"}, "solver must be one of mu, cd"),
        ({"l1": -1}, "l1 must be finite and at least 0"),
        ({"l2": (1, 2, 3)}, "l2 must be one number, or a pair"),
        ({"h": H.T}, r"h must have the shape \(11, 330\)"),
        ({"h": -H}, r"h\[0, 0\] is -"),
        ({"h": H, "init": "nndsvd"}, "cannot go with h="),
        ({"init": "svd"}, "init must be one of random, nndsvd, nndsvda"),
        ({"init": "nndsvd", "rank": 331}, "rank of at most 330"),
        ({"v": sparse.csr_array([[0, 1], [0, -2]])}, r"v\[1, 1\] is -2, and must be finite and at least 0"),
        ({"v": sparse.csr_array([[0, np.nan]])}, r"v\[0, 1\] is nan"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        wk.nmf(**{"v": V, "rank": RANK, **options})
