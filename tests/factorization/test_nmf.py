import numpy as np
import pytest
from scipy.special import kl_div
from sklearn.decomposition import non_negative_factorization

import wgpukernels as wk

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LOSSES = {"frobenius": "frobenius", "kl": "kullback-leibler"}


def problem(n, m, rank, seed=0):
    """Noisy counts, with zeros, and a start."""
    rng = np.random.default_rng(seed)
    v = rng.poisson(rng.gamma(0.7, size=(n, 6)) @ rng.gamma(0.7, size=(6, m))).astype(np.float32)
    v[0, 0] += 1
    return v, (rng.random((n, rank), np.float32), rng.random((rank, m), np.float32))


def reference(v, init, loss, max_iter, tol=0):
    v, w, h = (np.array(each, np.float64) for each in (v, *init))
    options = {"solver": "mu", "beta_loss": LOSSES[loss], "max_iter": max_iter, "tol": tol}
    return non_negative_factorization(v, w, h, len(h), init="custom", **options)


def loss_of(v, w, h, loss):
    v, wh = np.float64(v), np.asarray(w, np.float64) @ np.asarray(h, np.float64)
    return kl_div(v + 1e-10, wh + 1e-10).sum() if loss == "kl" else ((v - wh) ** 2).sum()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("place", [np.asarray, wk.to_device])
@pytest.mark.parametrize(
    ("n", "m", "rank"), [(2, 3, 1), (65, 63, 9), (300, 270, 5), (3000, 7, 3), (9, 2500, 4), (150, 140, 70)]
)
def test_each_step_is_scikit_learns(profile, place, loss, n, m, rank):
    v, init = problem(n, m, rank)
    kept = [each.copy() for each in (v, *init)]
    fit = wk.nmf(place(v), rank, loss=loss, max_iter=3, init=[place(each) for each in init])
    w, h, _ = reference(v, init, loss, 3)
    assert isinstance(fit.w, type(place(v))) and fit.w.dtype == fit.h.dtype == np.float32
    np.testing.assert_allclose(fit.w, w, rtol=1e-4, atol=1e-12)
    np.testing.assert_allclose(fit.h, h, rtol=1e-4, atol=1e-12)
    assert fit.n_iter == 3 and fit.error == pytest.approx(loss_of(v, fit.w, fit.h, loss), rel=1e-4)
    np.testing.assert_equal([v, *init], kept)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("tol", [0, 1e-2, 1e-3])
def test_a_whole_fit_follows_scikit_learn(loss, tol):
    v, init = problem(200, 90, 6)
    v[5], v[:, 7], init[0][:, 2] = 0, 0, 0
    fit = wk.nmf(v, 6, loss=loss, tol=tol, init=init)
    w, h, n_iter = reference(v, init, loss, 200, tol)
    assert fit.n_iter == n_iter and (n_iter < 200) == (tol > 0)
    assert fit.error == pytest.approx(loss_of(v, w, h, loss), rel=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_one_huge_value_does_not_hide_the_others(loss):
    v, init = problem(120, 80, 6)
    v[3, 4] = 1e8 if loss == "kl" else 2e6
    fit = wk.nmf(v, 6, loss=loss, max_iter=100, tol=0, init=init)
    assert fit.error == pytest.approx(loss_of(v, *reference(v, init, loss, 100)[:2], loss), rel=1e-3)


def test_stopping_by_the_change_in_h(tiny):
    v, init = problem(20, 600, 30)
    fit = wk.nmf(v, 30, stop="change", tol=0.5, init=init)
    states = [init[1]] + [reference(v, init, "frobenius", n)[1] for n in range(10, fit.n_iter + 1, 10)]
    changes = np.abs(np.diff(states, axis=0)).max(axis=(1, 2))
    assert len(changes) > 1 and (changes[:-1] >= 0.5).all() and changes[-1] < 0.5


@pytest.mark.parametrize("loss", LOSSES)
def test_a_seed_gives_the_same_bits(loss):
    v, init = problem(700, 40, 6)
    first, again, other = (wk.nmf(v, 6, loss=loss, max_iter=60, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal([first.w, first.h, first.error], [again.w, again.h, again.error])
    assert not np.array_equal(first.h, other.h)
    assert first.error < 1.2 * loss_of(v, *reference(v, init, loss, 60)[:2], loss)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("stop", ["loss", "change"])
@pytest.mark.parametrize("root", [2.0**55, 2.0**-48])
def test_any_scale_gives_the_same_fit(loss, stop, root):
    v, _ = problem(50, 40, 3)
    plain = wk.nmf(v, 3, loss=loss, stop=stop, tol=0.01)
    tol = 0.01 * (root if stop == "change" else 1)
    scaled = wk.nmf(v * root**2, 3, loss=loss, stop=stop, tol=tol)
    assert scaled.n_iter == plain.n_iter
    np.testing.assert_allclose(scaled.h / root, plain.h, atol=1e-4)
    assert scaled.error == pytest.approx(plain.error * root ** (2 if loss == "kl" else 4), rel=1e-4, abs=0)
    if loss == "frobenius" or root > 1:  # otherwise the oracle's epsilon swamps the divergence
        assert scaled.error == pytest.approx(loss_of(v * root**2, scaled.w, scaled.h, loss), rel=1e-4, abs=0)


@pytest.mark.parametrize("skew", [1, 8])
@pytest.mark.parametrize("scale", [1e-4, 1e-6, 1e-9, 1e-25])
def test_faint_values_keep_their_divergence(scale, skew):
    v = np.random.default_rng(0).random((60, 40)) ** skew
    plain, faint = (wk.nmf(each, 5, loss="kl", max_iter=50, tol=0) for each in (v, v * scale))
    true_error = kl_div(v * scale, np.float64(faint.w) @ faint.h).sum()
    assert faint.error == pytest.approx(true_error, rel=1e-4, abs=0)
    assert faint.error == pytest.approx(plain.error * scale, rel=1e-4, abs=0)


@pytest.mark.parametrize("loss", LOSSES)
def test_zeros_factorise_as_zeros(loss):
    fit = wk.nmf(np.zeros((5, 4)), 2, loss=loss)
    assert (fit.error, fit.n_iter) == (0, 10) and not fit.w.any() and not fit.h.any()


def test_progress(capsys):
    wk.nmf([[1, 2], [3, 4]], 1, max_iter=7, progress=True)
    assert "iterations: 100%" in capsys.readouterr().err


def test_bad_arguments():
    v, (w, h) = problem(20, 10, 2)

    def spoilt(array, value):
        array = array.copy()
        array[1, 1] = value
        return array

    for call, error, message in [
        (
            lambda: wk.nmf(spoilt(v, -2), 2),
            ValueError,
            r"v\[1, 1\] is -2.0, and must be finite and at least 0",
        ),
        (lambda: wk.nmf(spoilt(v, np.nan), 2), ValueError, r"v\[1, 1\] is nan"),
        (lambda: wk.nmf(wk.to_device(spoilt(v, np.inf)), 2), ValueError, r"v\[1, 1\] is inf"),
        (lambda: wk.nmf(v, 2, init=(w, spoilt(h, -1))), ValueError, r"init\[1\]\[1, 1\] is -1"),
        (lambda: wk.nmf(v, 2, init=(0 * w, h)), ValueError, r"init\[0\] is zero"),
        (lambda: wk.nmf(v, 2, init=(w * 1e30, h)), ValueError, r"init\[0\] is too large"),
        (lambda: wk.nmf(v, 3, init=(w, h)), ValueError, r"shapes \(20, 3\) and \(3, 10\)"),
        (lambda: wk.nmf(v, 2, init=3), TypeError, "pair"),
        (lambda: wk.nmf(np.float64(v) * 1e-50, 2), ValueError, "scaled up"),
        (lambda: wk.nmf(v, 2, seed=-1), ValueError, "seed must be at least 0"),
        (lambda: wk.nmf(v[0], 2), ValueError, "2-D"),
        (lambda: wk.nmf(v[:0], 2), ValueError, "must have rows"),
        (lambda: wk.nmf(v, 0), ValueError, "rank must be at least 1"),
        (lambda: wk.nmf(v, 10**6), ValueError, "limit is 4,096"),
        (lambda: wk.nmf(v, 2, loss="l1"), ValueError, "loss must be one of"),
        (lambda: wk.nmf(v, 2, stop="never"), ValueError, "stop must be one of"),
        (lambda: wk.nmf(v, 2, tol=-1), ValueError, "tol must be"),
        (lambda: wk.nmf(v, 2, max_iter=-1), ValueError, "max_iter must be at least 0"),
        (lambda: wk.nmf(np.broadcast_to(1.0, (10**6, 10**6)), 2), wk.DeviceError, "more than"),
    ]:
        with pytest.raises(error, match=message):
            call()
