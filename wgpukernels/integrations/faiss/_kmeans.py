"""`Kmeans`: Faiss's sample, starting centroids and rules, with the iterations on the GPU."""

import time
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from ._fallback import attempt
from ._indexes import StandIn, adopted

Stats = list[dict[str, float]]

_SEED_STEP = 15_486_557  # between Faiss's redos


class Kmeans(faiss.Kmeans):  # type: ignore[misc]
    __doc__ = faiss.Kmeans.__doc__
    index: Any

    def set_index(self) -> None:
        super().set_index()
        self.index = adopted(self.index)

    def train(self, x: Any, weights: Any = None, init_centroids: Any = None) -> Any:
        x, cp = np.ascontiguousarray(x, np.float32), self.cp
        sizes = self.d, self.k, cp.niter, cp.nredo, cp.max_points_per_centroid - 1
        is_usual = x.ndim == 2 and x.shape[1] == self.d and len(x) > self.k and min(sizes) > 0
        work = min(x.size, self.k * cp.max_points_per_centroid * self.d) * self.k * cp.niter * cp.nredo
        fit = is_usual and attempt(
            "faiss.Kmeans.train", work, self._lacking(), lambda: self._fit(x, weights, init_centroids)
        )
        if not fit:
            return self._train_in_faiss(x, weights, init_centroids)
        self.centroids, self.iteration_stats = fit
        self.obj = np.array([each["obj"] for each in self.iteration_stats])
        self.index.reset()
        self.index.add(self.centroids)
        return self.obj[-1]

    def _lacking(self) -> str | None:
        cp, index = self.cp, self.index
        metric = faiss.METRIC_INNER_PRODUCT if cp.spherical else faiss.METRIC_L2
        lacked = {
            "progressive_dim_steps": type(cp) is not faiss.ClusteringParameters,
            "frozen_centroids": cp.frozen_centroids,
            "int_centroids with spherical": cp.int_centroids and cp.spherical,
            "this index": not isinstance(index, faiss.IndexFlat) or index.metric_type != metric,
        }
        return next((name for name, is_given in lacked.items() if is_given), None)

    def _train_in_faiss(self, *arguments: Any) -> Any:
        """Faiss keeps no pointer to the index that it trains with, so that can stay on the GPU afterwards."""
        if not isinstance(index := self.index, StandIn):
            return super().train(*arguments)
        try:
            with index._twin.rewriting():
                self.index = index._native
                return super().train(*arguments)
        finally:
            self.index = index

    def _fit(self, x: NDArray[Any], weights: Any, given: Any) -> tuple[NDArray[Any], Stats]:
        """Give the best redo's centroids, and the statistics of the redos up to that one, as Faiss does."""
        cp, began = self.cp, time.perf_counter()
        seed = cp.seed if cp.seed >= 0 else int(np.random.default_rng().integers(2**31))
        x, weights = _sample(x, _relative(weights, len(x)), self.k * cp.max_points_per_centroid, seed)
        stats: Stats = []
        fits = []
        for redo in range(cp.nredo):
            start = self._start(x, given, (seed + redo * _SEED_STEP) % 2**31, warns=not redo)
            fits.append((self._iterate(x, weights, start, stats, began), stats.copy()))
        return (max if cp.spherical else min)(fits, key=lambda fit: fit[1][-1]["obj"])

    def _start(self, x: NDArray[Any], given: Any, seed: int, *, warns: bool) -> NDArray[Any]:
        """Let Faiss choose the starting centroids, by a training of no iterations."""
        clustering = faiss.Clustering(self.d, self.k, self.cp)
        clustering.niter, clustering.nredo, clustering.seed, clustering.verbose = 0, 1, seed, False
        clustering.min_points_per_centroid *= warns
        clustering.check_input_data_for_NaNs = False
        if given is not None:
            if given.shape[1:] != (self.d,):
                raise ValueError(f"init_centroids has shape {given.shape}")
            faiss.copy_array_to_vector(given.ravel(), clustering.centroids)
        clustering.train(x, faiss.IndexFlatL2(self.d))
        return np.asarray(faiss.vector_to_array(clustering.centroids)).reshape(self.k, self.d)

    def _iterate(
        self, x: NDArray[Any], weights: Any, start: NDArray[Any], stats: Stats, began: float
    ) -> NDArray[Any]:
        """Run one redo, and append to `stats`."""
        from ...clustering.stepwise import Steps

        cp, previous = self.cp, np.nan
        # Of centres with one norm, the nearest has the largest inner product. The rows' norm rounds least.
        squares = np.einsum("ij,ij->i", x, x).sum(dtype=np.float64) if cp.spherical else 0
        norm = (squares / len(x)) ** 0.5 or 1.0
        steps = Steps(x, weights, start * norm)
        for iteration in range(cp.niter):
            inertia, sizes = steps.step()
            if cp.spherical or cp.int_centroids:
                steps.centres = _unit(steps.centres) * norm if cp.spherical else np.round(steps.centres)
            obj = float(np.float32((squares - inertia / 2) / norm if cp.spherical else inertia))
            seconds, imbalance = time.perf_counter() - began, float(self.k * (sizes @ sizes) / len(x) ** 2)
            times = {"time": seconds, "time_search": seconds}
            stats.append({"obj": obj, **times, "imbalance_factor": imbalance, "nsplit": int(sum(sizes == 0))})
            if cp.verbose:
                print(
                    f"  Iteration {iteration} ({seconds:.2f} s): objective={obj:g} imbalance={imbalance:.3f}"
                )
            # Older releases of Faiss run every iteration.
            if abs(obj - previous) <= getattr(cp, "early_stop_threshold", np.nan) * abs(previous):
                break
            previous = obj
        return _unit(steps.centres) if cp.spherical else steps.centres


def _relative(weights: Any, count: int) -> NDArray[Any] | None:
    if weights is None:
        return None
    if weights.shape != (count,) or not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError("weights must have one value for each row, finite, not negative and not all zero")
    return np.asarray(weights / weights.max(), np.float64)


def _sample(x: NDArray[Any], weights: Any, most: int, seed: int) -> tuple[NDArray[Any], Any]:
    """Give the rows that Faiss would train on, with their weights."""
    if len(x) <= most:
        return x, weights
    if not np.isfinite([x.min(), x.max()]).all():  # Faiss refuses these even outside the sample
        raise ValueError("x holds NaN or inf")
    order = np.empty(len(x), np.int32)
    faiss.rand_perm(faiss.swig_ptr(order), len(x), seed)
    return x[order[:most]], None if weights is None else weights[order[:most]]


def _unit(rows: NDArray[Any]) -> NDArray[Any]:
    faiss.normalize_L2(rows)
    return rows
