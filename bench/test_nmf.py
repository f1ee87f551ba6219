"""Reductions beside PyTorch, and NMF beside scikit-learn's and PyTorch's multiplicative updates."""

import statistics
import time
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.decomposition import non_negative_factorization

import wgpukernels as wk
from bench.fashion_mnist import images
from bench.timing import timed_apart
from wgpukernels.integrations.sklearn import NMF
from wgpukernels.runtime.submit.launcher import Batch

OURS = "wgpukernels"
VALUES = 2**28
RANK, ITERATIONS = 64, 200
FLOOR = float(np.finfo(np.float32).eps)

# Ours, and the same in PyTorch.
REDUCTIONS = {
    "sum": (wk.sum, torch.sum),
    "min": (wk.min, torch.min),
    "max": (wk.max, torch.max),
    "frobenius_norm": (wk.frobenius_norm, torch.linalg.vector_norm),
    "max_abs_diff": (wk.max_abs_diff, lambda a, b: (a - b).abs_().max()),
    "reconstruction_error": (wk.reconstruction_error, partial(torch.nn.functional.mse_loss, reduction="sum")),
    "kl_divergence": (wk.kl_divergence, lambda a, b: (a * (a / b).log_()).sub_(a).add_(b).sum()),
}


@pytest.fixture(scope="module")
def operands():
    pair = 0.5 + torch.rand((2, VALUES), device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    return {"PyTorch": list(pair), OURS: [wk.to_device(each.cpu()) for each in pair]}


def arity(name):
    return 1 if name in ("sum", "min", "max", "frobenius_norm") else 2


@pytest.mark.parametrize("contender", [OURS, "PyTorch"])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction(measure, operands, contender, name):
    ours, theirs = REDUCTIONS[name]
    expected = theirs(*(each.double() for each in operands["PyTorch"][: arity(name)])).item()
    reduce = partial(ours if contender == OURS else theirs, *operands[contender][: arity(name)])

    def check(result):
        assert result == pytest.approx(expected, rel=1e-6 if contender == OURS else 1e-3)

    target = "0.5x" if name == "sum" else ""
    measure(f"{name} of 2^28, to a float", contender, lambda: float(reduce()), check, target=target)


def kernel_seconds(call, repeat, repeats=50):
    """Give what one more run of a call's kernels adds to it."""

    def seconds(count):
        start = time.perf_counter()
        repeat(call, count)
        return time.perf_counter() - start

    return statistics.median((seconds(1 + repeats) - seconds(1)) / repeats for _ in range(15))


def test_share_of_the_read_bandwidth(operands, monkeypatch):
    """The yardstick is the fastest read seen: PyTorch's sum, or one of our kernels."""
    launch = Batch.launch

    def repeat_ours(call, count):
        def repeated(batch, *arguments, **options):
            launch(batch, *arguments, **options)
            batch._commands += batch._commands[-1:] * (count - 1)

        monkeypatch.setattr(Batch, "launch", repeated)
        call()

    def repeat_torch(call, count):
        [call() for _ in range(count)][-1].item()

    rates = {"torch.sum": 4 * VALUES / kernel_seconds(operands["PyTorch"][0].sum, repeat_torch)}
    for name, (ours, _) in REDUCTIONS.items():
        seconds = kernel_seconds(partial(ours, *operands[OURS][: arity(name)]), repeat_ours)
        rates[name] = 4 * VALUES * arity(name) / seconds
    print()
    for name, rate in rates.items():
        print(f"| {name} | {rate / 1e12:.2f} TB/s | {rate / max(rates.values()):.0%} |")
    assert min(rates.values()) > 0


def torch_nmf(v, w, h, loss):
    v, w, h = (torch.from_numpy(each).cuda() for each in (v, w, h))
    for _ in range(ITERATIONS):
        if loss == "kl":
            w *= torch.div(v, (w @ h).clamp_min_(FLOOR)) @ h.T / h.sum(1)
            h *= w.T @ torch.div(v, (w @ h).clamp_min_(FLOOR)) / w.sum(0)[:, None]
        else:
            w *= (v @ h.T).div_((w @ (h @ h.T)).clamp_min_(1e-30))
            h *= (w.T @ v).div_((w.T @ w @ h).clamp_min_(1e-30))
    return w.cpu().numpy(), h.cpu().numpy()


def our_nmf(v, w, h, loss):
    fit = wk.nmf(v, RANK, loss=loss, max_iter=ITERATIONS, tol=0, init=(w, h))
    return fit.w, fit.h


@pytest.mark.parametrize(
    ("loss", "contender", "fit", "target"),
    [
        ("frobenius", OURS, our_nmf, ""),
        ("frobenius", "PyTorch", torch_nmf, "0.7x"),
        ("kl", OURS, our_nmf, ""),
        ("kl", "PyTorch", torch_nmf, ""),
    ],
)
def test_nmf(measure, report, loss, contender, fit, target):
    v, rng = images("train").astype(np.float32) / 255, np.random.default_rng(0)
    start = [rng.random(shape, np.float32) / 8 for shape in ((len(v), RANK), (RANK, v.shape[1]))]
    measured = wk.kl_divergence if loss == "kl" else wk.reconstruction_error
    expected = measured(v, np.matmul(*torch_nmf(v, *start, loss)))

    def check(factors):
        assert measured(v, np.matmul(*factors)) == pytest.approx(expected, rel=1e-3)

    work = f"nmf {loss}, Fashion-MNIST, rank {RANK}, NumPy to NumPy"
    measure(work, contender, partial(fit, v, *start, loss), check, target=target)
    if (loss, contender) == ("frobenius", OURS):
        options = {"init": "custom", "solver": "mu", "max_iter": ITERATIONS, "tol": 0}
        factors, seconds = timed_apart(partial(non_negative_factorization, v, *start, RANK, **options))
        check(factors[:2])
        report(work, "scikit-learn", seconds, "20x")


def test_time_to_scikit_learns_error(measure, report):
    """Both take their default start and solver. Ours runs for the fewest tens of iterations that reach it."""
    v, work = images("train").astype(np.float32) / 255, f"NMF, Fashion-MNIST, rank {RANK}, to the same error"
    (w, h, n_iter), seconds = timed_apart(
        partial(non_negative_factorization, v, None, None, RANK, random_state=0)
    )
    report(work, "scikit-learn", seconds, "30x")
    error = np.linalg.norm((v - w @ h).astype(np.float64))
    models = (NMF(RANK, random_state=0, max_iter=count) for count in range(100, 2001, 10))
    model = next(each for each in models if each.fit(v).reconstruction_err_ <= error)
    print(f"\n| {work} | {error:.2f} | {model.max_iter} iterations against {n_iter} |")

    def check(fit):
        assert fit.reconstruction_err_ <= error

    measure(work, OURS, partial(model.fit, v), check)
