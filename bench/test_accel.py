"""What `wgpukernels.accel` costs a script of small calls, and how well accel/costs.py places its thresholds.

Each part runs in a process of its own, since `install` cannot be undone.
"""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest

from bench.timing import in_turn, timed

OURS = "wgpukernels"
SMALL_SCRIPTS = {
    "2,000 cdist calls of 30 x 30 x 16": """
import numpy as np
from scipy.spatial.distance import cdist
x = np.random.default_rng(0).random((30, 16))
for _ in range(2000):
    cdist(x, x)
""",
    "20 fits of three estimators to iris": """
from sklearn import cluster, datasets, metrics, neighbors
x, y = datasets.load_iris(return_X_y=True)
for _ in range(20):
    metrics.silhouette_score(x, cluster.KMeans(3, random_state=0).fit_predict(x))
    neighbors.KNeighborsClassifier().fit(x, y).predict(x)
    cluster.DBSCAN().fit(x)
""",
}
MOST_ROWS = 1 << 19


@pytest.mark.parametrize("name", SMALL_SCRIPTS)
def test_a_script_of_small_calls(report, tmp_path, name):
    (script := tmp_path / "small.py").write_text(SMALL_SCRIPTS[name])
    commands = [sys.executable, "-m", "wgpukernels.accel", script], [sys.executable, script]
    ours, plain = in_turn([partial(subprocess.run, each, check=True) for each in commands], rounds=7)
    report(f"a script of {name}", OURS, ours)
    report(f"a script of {name}", "plain python", plain, "0.95x")


def cases():
    """Give each call's name in the table of accel, its rows' length, and a function from rows to the call."""
    import hdbscan
    from scipy.spatial.distance import cdist, pdist
    from sklearn import cluster, decomposition, metrics, neighbors

    def labels(x):
        return np.arange(len(x)) % 10

    def centres(x):
        return cluster.KMeans(256, init="random", n_init=1, max_iter=1).fit(x[:256])

    def classifier(x):
        return neighbors.KNeighborsClassifier().fit(x, labels(x))

    return [
        ("cdist", 16, lambda x: partial(cdist, x, x)),
        ("cdist", 128, lambda x: partial(cdist, x, x)),
        ("pdist", 128, lambda x: partial(pdist, x)),
        ("pairwise_distances", 128, lambda x: partial(metrics.pairwise_distances, x)),
        ("pairwise_distances", 16, lambda x: partial(metrics.pairwise_distances, x.round())),
        ("silhouette_samples", 128, lambda x: partial(metrics.silhouette_score, x, labels(x))),
        ("kneighbors", 3, lambda x: neighbors.NearestNeighbors().fit(x).kneighbors),
        ("kneighbors", 128, lambda x: neighbors.NearestNeighbors().fit(x).kneighbors),
        ("radius_neighbors", 3, lambda x: neighbors.NearestNeighbors(radius=0.3).fit(x).radius_neighbors),
        ("KNeighborsClassifier.predict_proba", 128, lambda x: partial(classifier(x).predict_proba, x)),
        ("KernelDensity.score_samples", 3, lambda x: partial(neighbors.KernelDensity().fit(x).score, x)),
        ("DBSCAN.fit", 3, lambda x: partial(cluster.DBSCAN(0.3).fit, x)),
        ("KMeans.fit", 128, lambda x: partial(cluster.KMeans(64, init=x[:64]).fit, x)),
        ("KMeans.predict", 128, lambda x: partial(centres(x).predict, x)),
        ("KMeans.transform", 16, lambda x: partial(centres(x).transform, x)),
        ("NMF", 128, lambda x: partial(decomposition.NMF(16, init="random", max_iter=100).fit, np.abs(x))),
        ("KMeans.fit (seeding)", 128, lambda x: partial(cluster.KMeans(256, max_iter=1).fit, x)),
        ("HDBSCAN.fit", 5, lambda x: partial(cluster.HDBSCAN(copy=True).fit, x)),
        ("hdbscan.HDBSCAN.fit", 5, lambda x: partial(hdbscan.HDBSCAN().fit, x)),
    ]


class Estimated(BaseException):
    """Ends a call once its estimate is known. A switch would take an `Exception` for a failure of the GPU."""


def measure_thresholds():
    """Time each call at the first size whose estimate passes its threshold, and again at 10 times that."""
    import warnings

    from joblib.externals.loky import get_reusable_executor
    from sklearn.datasets import make_blobs

    from wgpukernels import accel
    from wgpukernels.accel import costs
    from wgpukernels.accel.policy import policy

    warnings.simplefilter("ignore")
    accel.install(always=True)
    data, results, refusals = {}, [], []

    def estimate(name, saving, varies):
        if name == wanted:
            raise Estimated(saving, varies)
        return "it is not being measured"

    def time_on(place, call, repeats):
        policy.refusal = lambda name, *_, **__: None if (name, place) == (wanted, "GPU") else "on the CPU"
        policy.report = lambda name, refusal: refusals.append((name, refusal))
        refusals.clear()
        seconds = timed(call, repeats)[1]
        assert ((wanted, None) in refusals) == (place == "GPU"), refusals
        return seconds

    for wanted, dim, prepare in cases():
        if dim not in data:
            data[dim] = make_blobs(MOST_ROWS // (1 + dim // 64), dim, centers=30, random_state=0)[0]
        count, savings = 256, [costs.LEAST_SAVING, 10 * costs.LEAST_SAVING]
        while savings and (count := count * 5 // 4) <= len(data[dim]):
            policy.refusal = lambda *_, **__: "preparing"
            call = prepare(data[dim][:count])
            policy.refusal = estimate
            with pytest.raises(Estimated) as stop:
                call()
            saving, varies = stop.value.args
            if saving >= (costs.OPENING + costs.COMPILING if varies else savings[0]):
                savings, repeats = ([], 1) if varies else (savings[1:], 3)
                times = [
                    time_on(place, call, n) for place, n in (("GPU", 1), ("GPU", repeats), ("CPU", repeats))
                ]
                (first, gpu, cpu), work = times, f"{wanted}, {count:,} x {dim}"
                milliseconds = " | ".join(f"{each * 1e3:.1f}" for each in (saving, cpu - gpu, first))
                print(f"| {work} | {milliseconds} |", flush=True)
                results.append((work, gpu, cpu))
    get_reusable_executor().shutdown()  # or this process would wait minutes for hdbscan's idle workers
    return results


def test_thresholds(report):
    print("\n| Call | Estimated saving, ms | Measured saving | First call on the GPU |", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        results = process.submit(measure_thresholds).result()
    for work, gpu, cpu in results:
        report(f"accel: {work}", OURS, gpu)
        report(f"accel: {work}", "the original", cpu, "1x")
