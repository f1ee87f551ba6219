"""k-means beside a Lloyd step in PyTorch, and beside scikit-learn's whole fit."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from sklearn import cluster

import wgpukernels as wk
from bench.embeddings import MINILM, embeddings
from bench.fashion_mnist import images
from bench.timing import steady, timed_apart
from bench.vectors import manifold
from wgpukernels.integrations.sklearn import KMeans

OURS = "wgpukernels"
STEPS = 10
DATA = {
    "manifold": cache(lambda: manifold(10**6, 384, 0)),
    "Gaussian": lambda: np.random.default_rng(0).standard_normal((10**6, 384), np.float32),
    "MiniLM": cache(lambda: embeddings(MINILM, 10**6, 10_000)[0]),
    "Fashion-MNIST": lambda: images("train").astype(np.float32) / 255,
}


def torch_steps(x, centres, steps):
    for _ in range(steps):
        labels = torch.addmm((centres * centres).sum(1), x, centres.T, alpha=-2).argmin(1)
        counts = torch.bincount(labels, minlength=len(centres)).clamp_min(1)
        centres = torch.zeros_like(centres).index_add_(0, labels, x) / counts[:, None]
    return centres.cpu().numpy()


@pytest.mark.parametrize("name", ["manifold", "Gaussian", "MiniLM"])
def test_step(report, name):
    """A step's time is what the second to the eleventh add to a call, over ten."""
    x = DATA[name]()
    resident, tensor = wk.to_device(x), torch.from_numpy(x).cuda()
    for k, target, float16_target in ((256, "1x", ""), (4096, "1.5x", "0.9x on Dawn")):
        start, work = x[:: len(x) // k][:k].copy(), f"a Lloyd step, {name} 1M x 384, k={k}"

        def ours(steps, k=k, start=start):
            fit = wk.kmeans(resident, k, init=start, max_iter=steps, tol=0)
            assert fit.n_iter == steps
            return np.asarray(fit.centers)

        theirs = partial(torch_steps, tensor, torch.from_numpy(start).cuda())
        assert np.median(np.abs(ours(1) - theirs(1))) < 1e-5
        inexact = partial(torch_steps, tensor.half(), torch.from_numpy(start).cuda().half())
        for contender, run, goal in (
            (OURS, ours, ""),
            ("PyTorch", theirs, target),
            ("PyTorch float16", inexact, float16_target),
        ):
            one, more = (steady(partial(run, steps), repeats=3) for steps in (1, 1 + STEPS))
            report(work, contender, (more - one) / STEPS, goal)
            report(f"a whole call of 11 steps, {name} 1M x 384, k={k}", contender, more)


@pytest.mark.parametrize(("name", "k"), [("manifold", 256), ("MiniLM", 256), ("Fashion-MNIST", 100)])
def test_fit(measure, report, name, k):
    x = DATA[name]()[:200_000]
    peer, seconds = timed_apart(partial(cluster.KMeans(k, random_state=0).fit, x))
    work = f"KMeans.fit, {name} {len(x):,} x {x.shape[1]}, k={k}"
    report(work, "scikit-learn", seconds, "50x" if len(x) == 200_000 else "")

    def check(fit):
        print(f"\n| {work} | inertia {fit.inertia_ / peer.inertia_:.4f} |", end=" ")
        print(f"{fit.n_iter_} steps against {peer.n_iter_} |")
        assert fit.inertia_ <= 1.01 * peer.inertia_

    measure(work, OURS, partial(KMeans(k, random_state=0).fit, x), check)
