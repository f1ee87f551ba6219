"""The steps of UMAP in order, with all its settings. `umap` and the `UMAP` estimator both run it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph.knn_graph import knn_graph
from ..graph.weighted import WeightedGraph
from ..inputs.arrays import real_matrix, refuse_non_finite
from ..inputs.scalars import one_of
from ..inputs.sparse import SparseMatrix
from ..metrics.custom import Metric
from ..metrics.resolution import check_option_names, metric_name
from ..neighbors.knn import knn
from ..reduction.functions import refuse_unless_finite
from ..runtime.array import device_for
from ..runtime.host import Array
from ..runtime.progress import staged_progress
from ..runtime.submit.launcher import Batch
from .fuzzy_graph import fuzzy_graph, memberships, supervise
from .given_neighbors import checked_neighbors
from .layout import Forces, lay_out
from .spectral import block_width
from .start import Matrix, framed, principal_places, spectral_start
from .tables import most_rows

MOST_COMPONENTS, MOST_NEIGHBORS = 100, 1024
# Under these metrics, rows this far apart have nothing in common, and get no edge.
_UNRELATED = {"cosine": 2.0, "correlation": 2.0, "jaccard": 1.0, "dice": 1.0}
# A graph is exact while it takes at most this many of the launches that `Limits.block_terms` sizes.
_EXACT_BLOCKS = 128
_TINY = 2.0**-60  # the squared differences of smaller values can underflow float32
_FEW_ROWS, _FEW_ROWS_EPOCHS, _EPOCHS, _NEW_ROW_EPOCHS = 10_000, 500, 200, 100


@dataclass(frozen=True)
class Mapper:
    """Checked settings, which mean what umap-learn's do."""

    n_components: int
    n_neighbors: int
    n_epochs: int | None
    metric: str | Metric
    options: dict[str, Any]
    forces: Forces
    seed: int
    progress: bool | None
    packed: bool | int = False
    local_connectivity: float = 1
    set_op_mix_ratio: float = 1
    disconnection_distance: float | None = None
    target_weight: float = 0.5

    def fit(
        self, x: Matrix, init: Any, neighbors: Any = None, classes: Array | None = None
    ) -> tuple[Array, WeightedGraph | None]:
        """Give the map of `x`, and its graph if it has two rows or more. A class of -1 is unknown."""
        batch, count, dim = Batch(device_for(x)), x.shape[0], self.n_components
        if count > (most := most_rows(batch.device.limits, block_width(dim))):
            raise ValueError(
                f"x must have at most {most:,} rows for {dim} components on this device, got {count:,}"
            )
        init = (
            one_of("init", init, ("spectral", "pca", "random"))
            if isinstance(init, str)
            else _given_start(init, (count, dim))
        )
        epochs = (
            (_FEW_ROWS_EPOCHS if count <= _FEW_ROWS else _EPOCHS) if self.n_epochs is None else self.n_epochs
        )
        check_option_names(self.metric, self.options)
        rng = np.random.default_rng(self.seed)
        with staged_progress(self.progress, "umap") as stages:
            is_exact = (
                isinstance(x, SparseMatrix)
                or count * math.prod(x.shape) <= _EXACT_BLOCKS * batch.device.limits.block_terms
            )
            with stages.nested(0.6, bars=1 if is_exact else 2):
                distances, ids = self._neighbors(x, neighbors, is_exact)
            if count < 2:
                return np.zeros((count, dim), np.float32), None
            graph = fuzzy_graph(batch, distances, ids, self.local_connectivity, self.set_op_mix_ratio)
            del distances, ids
            if classes is not None:
                supervise(graph, classes, self.target_weight)
            with stages.own(0.1):
                # The layout never uses an edge lighter than 1 / epochs, so the start leaves those out too.
                # For a very short layout, umap-learn takes the usual epochs here.
                start = self._start(graph, x, init, 1 / (epochs if epochs > 10 else _EPOCHS), rng)
            with stages.own(0.3, epochs) as advance:
                start, seed = framed(start, rng), int(rng.integers(2**32))
                return lay_out(graph, start, self.forces, epochs, seed, advance), graph

    def transform(self, queries: Matrix, x: Matrix, places: Array) -> Array:
        """Place new rows in the map of `x`, each by itself.

        One at distance 0 from a fitted row takes that row's place, and one with no edge goes outside the map.
        """
        # As in umap-learn, new rows get a third of the epochs and a quarter of the rate.
        epochs = _NEW_ROW_EPOCHS if self.n_epochs is None else self.n_epochs // 3
        forces = self.forces._replace(rate=self.forces.rate / 4)
        if not epochs:  # the rows get their start in the first epoch, so run one that does not move them
            epochs, forces = 1, forces._replace(rate=0.0)
        with staged_progress(self.progress, "umap") as stages:
            with stages.nested(0.8):
                distances, ids = self._fitted_neighbors(queries, x)
            connectivity = max(self.local_connectivity - 1, 0)
            graph = memberships(Batch(device_for(x)), distances, ids, connectivity, new=True)
            with stages.own(0.2, epochs) as advance:
                placed = lay_out(graph, places, forces, epochs, self.seed, advance, new=True)
        is_copy = (distances[:, 0] == 0) & (metric_name(self.metric) != "dot")
        placed[is_copy] = places[ids[is_copy, 0]]
        if (is_unrelated := np.isinf(distances[:, 0])).any():
            placed[is_unrelated] = places.min(axis=0) - np.ptp(places, axis=0) / 4 - 1
        return placed

    def _kept_neighbors(self, count: int) -> int:
        """Give `n_neighbors`, cut down for few rows as umap-learn does."""
        return max(min(self.n_neighbors, count - 1), 2)

    @property
    def _unrelated(self) -> np.float64:
        """The least distance that gives no edge."""
        return np.float64(
            self.disconnection_distance or _UNRELATED.get(str(metric_name(self.metric)), np.inf)
        )

    def _neighbors(self, x: Matrix, given: Any, is_exact: bool) -> tuple[Array, Array]:
        """Give each row's nearest others. A place with none holds the row itself, at inf."""
        count, k = x.shape[0], self._kept_neighbors(x.shape[0]) - 1
        if given is None:
            found = knn_graph(x, k, self.metric, exact=is_exact, packed=self.packed, **self.options)
            distances, ids = map(np.asarray, found)
            _refuse_out_of_range(x, distances)
        else:
            distances, ids = checked_neighbors(given, count, k)
            if isinstance(x, SparseMatrix):
                x.refuse_non_finite()
            else:
                refuse_unless_finite("x", x)
        if (distances[:, -1] >= self._unrelated).any():
            is_missing = distances >= self._unrelated
            distances = np.where(is_missing, np.float32(np.inf), distances)
            ids = np.where(is_missing, np.arange(count)[:, None], ids)
        return distances, ids

    def _fitted_neighbors(self, queries: Matrix, x: Matrix) -> tuple[Array, Array]:
        """Give each new row's nearest fitted rows, of which any that are unrelated are at inf."""
        count = queries.shape[0]
        if isinstance(queries, np.ndarray):
            # A search subtracts any offset that all its rows share, which changes the last bits of wide rows'
            # distances. A row of zeros rules that out, so that they do not depend on the batch.
            queries = np.pad(queries, ((0, 1), (0, 0)))
        found = knn(queries, x, self._kept_neighbors(x.shape[0]), self.metric, **self.options)
        distances, ids = (np.asarray(each)[:count] for each in found)
        return np.where(distances >= self._unrelated, np.float32(np.inf), distances), np.maximum(ids, 0)

    def _start(
        self,
        graph: WeightedGraph,
        x: Matrix,
        init: str | Array,
        least_weight: float,
        rng: np.random.Generator,
    ) -> Array:
        if not isinstance(init, str):
            return init
        if init == "random":
            return rng.random((graph.rows, self.n_components), np.float32)
        if init == "pca":
            return principal_places(x, self.n_components, self.packed, rng)
        return spectral_start(graph, x, self.n_components, least_weight, self.packed, rng)


def _refuse_out_of_range(x: Matrix, distances: Array) -> None:
    """Refuse rows whose distances have mostly overflowed float32, or have all underflowed."""
    if len(distances) < 2:
        return
    is_huge = 2 * np.count_nonzero(np.isinf(distances[:, -1])) > len(distances)
    values = x.values if isinstance(x, SparseMatrix) else x
    if is_huge or (not distances.any() and 0 < np.abs(np.asarray(values)).max(initial=0) < _TINY):
        raise ValueError(
            f"the distances between the rows of x are too {'large' if is_huge else 'small'} for float32; "
            "scale x so that its values are near 1"
        )


def _given_start(init: Any, shape: tuple[int, int]) -> Array:
    start = np.asarray(real_matrix("init", init))
    if start.shape != shape:
        raise ValueError(f"init must have the shape {shape}, a place for each row, got {start.shape}")
    refuse_non_finite("init", start)
    return np.asarray(start / 2)  # so that its range cannot overflow
