"""umap-learn's `UMAP` estimator, running the steps of `umap`."""

from numbers import Integral, Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    column_or_1d,
)

from ... import Metric
from ...inputs.sparse import dense_or_sparse
from ...manifold.layout import Forces
from ...manifold.mapper import Mapper
from ...manifold.umap import checked_curve, checked_sizes
from ._input import Array, validated
from ._metrics import comparable, effective_metric

# The only value that each of these arguments may have here.
_FIXED = {
    "output_metric": "euclidean",
    "target_metric": "categorical",
    "transform_mode": "embedding",
    "unique": False,
    "densmap": False,
    "output_dens": False,
}


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Map rows to a few dimensions on the GPU, as a replacement for `umap.UMAP`.

    Parameters
    ----------
    n_neighbors, n_components, n_epochs, init, min_dist, spread
        As in `wgpukernels.umap`. `init="auto"` is "spectral".
    metric, metric_kwds
        As `metric` and `metric_params` in `NearestNeighbors`.
    learning_rate, repulsion_strength, negative_sample_rate, a, b
        The settings of the layout, as in umap-learn.
    set_op_mix_ratio, local_connectivity, disconnection_distance, target_weight
        Those of the graph.
    precomputed_knn : tuple
        The ids and the distances of each row's `n_neighbors` nearest, itself among them.
    random_state, transform_seed : int or RandomState, optional
        With these, a result repeats, at full speed.
    verbose : bool
        True shows a progress bar.
    output_metric, target_metric, transform_mode, unique, densmap, output_dens
        Any value but the default is refused.
    low_memory, n_jobs, angular_rp_forest, force_approximation_algorithm, transform_queue_size, tqdm_kwds
        They have no effect.
    output_metric_kwds, target_n_neighbors, target_metric_kwds, dens_lambda, dens_frac, dens_var_shift
        Nor have these.

    Attributes
    ----------
    embedding_ : float32 ndarray, (n, n_components)
    graph_ : sparse matrix, (n, n)
        The fuzzy weight of each edge.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from wgpukernels.integrations.sklearn import UMAP
    >>> UMAP(random_state=0).fit_transform(load_iris().data).shape
    (150, 2)
    """

    _parameter_constraints: dict[str, list[Any]] = {  # noqa: RUF012
        "learning_rate": [Interval(Real, 0, 1000, closed="both")],
        "repulsion_strength": [Interval(Real, 0, 1e6, closed="both")],
        "negative_sample_rate": [Interval(Integral, 0, 1000, closed="both")],
        "local_connectivity": [Interval(Real, 0, 1024, closed="both")],
        "disconnection_distance": [Interval(Real, 0, np.inf, closed="right"), None],
        "a": [Interval(Real, 0, 1e20, closed="right"), None],
        "b": [Interval(Real, 0, 10, closed="right"), None],
        "metric_kwds": [dict, None],
        "precomputed_knn": [tuple, list],
        **{name: [Interval(Real, 0, 1, closed="both")] for name in ("set_op_mix_ratio", "target_weight")},
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Metric = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        output_metric: str = "euclidean",
        output_metric_kwds: dict[str, Any] | None = None,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: str | ArrayLike = "spectral",
        min_dist: float = 0.1,
        spread: float = 1.0,
        low_memory: bool = True,
        n_jobs: int = -1,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        transform_queue_size: float = 4.0,
        a: float | None = None,
        b: float | None = None,
        random_state: Any = None,
        angular_rp_forest: bool = False,
        target_n_neighbors: int = -1,
        target_metric: str = "categorical",
        target_metric_kwds: dict[str, Any] | None = None,
        target_weight: float = 0.5,
        transform_seed: Any = 42,
        transform_mode: str = "embedding",
        force_approximation_algorithm: bool = False,
        verbose: bool = False,
        tqdm_kwds: dict[str, Any] | None = None,
        unique: bool = False,
        densmap: bool = False,
        dens_lambda: float = 2.0,
        dens_frac: float = 0.3,
        dens_var_shift: float = 0.1,
        output_dens: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: tuple[Any, ...] = (None, None, None),
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the map of `X`.

        Parameters
        ----------
        X : array_like or sparse matrix, (n, d)
        y : array_like, (n,), optional
            Class labels, which draw the classes apart. -1, None and NaN are unknown.

        Returns
        -------
        UMAP
            This estimator.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import UMAP
        >>> UMAP(2).fit([[0], [1], [5]]).graph_.toarray().round(2).tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
        """
        mapper, rows = self._mapper(self.random_state), validated(self, X)
        init = "spectral" if isinstance(self.init, str) and self.init == "auto" else self.init
        matrix = dense_or_sparse("X", comparable(rows, mapper.metric))
        self.embedding_, graph = mapper.fit(matrix, init, self._given_neighbors(), numbered_classes(y, rows))
        shape = rows.shape[0], rows.shape[0]
        self.graph_ = sparse.csr_matrix(graph.on_host() if graph else shape, shape, np.float32)
        self._transform_seed = check_random_state(self.transform_seed).randint(2**31 - 1)
        self._rows, self._n_features_out = rows, mapper.n_components
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Find the map of `X`, and give `embedding_`.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float32 ndarray, (n, n_components)

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import UMAP
        >>> UMAP(n_components=1).fit_transform([[0], [1], [5]]).shape
        (3, 1)
        """
        return self.fit(X, y).embedding_

    def transform(self, X: ArrayLike) -> Array:
        """Place new rows in the map, which does not change. A row's place does not depend on the others.

        Parameters
        ----------
        X : array_like or sparse matrix, (m, d)

        Returns
        -------
        float32 ndarray, (m, n_components)
            A row at distance 0 from a fitted one gets its place, and one with no edge goes outside the map.

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import UMAP
        >>> model = UMAP().fit([[0], [1], [5]])
        >>> bool((model.transform([[5]]) == model.embedding_[2]).all())
        True
        """
        check_is_fitted(self)
        mapper, queries = self._mapper(self._transform_seed), validated(self, X, reset=False)
        queries, rows = (comparable(each, mapper.metric) for each in (queries, self._rows))
        return mapper.transform(queries, rows, self.embedding_)

    def inverse_transform(self, X: ArrayLike) -> NoReturn:
        """Refuse to turn places back into rows, which only umap-learn can do.

        Parameters
        ----------
        X : ignored

        Examples
        --------
        >>> from wgpukernels.integrations.sklearn import UMAP
        >>> UMAP().inverse_transform([[0, 0]])
        Traceback (most recent call last):
        NotImplementedError: inverse_transform is not supported; use umap-learn for it
        """
        raise NotImplementedError("inverse_transform is not supported; use umap-learn for it")

    def _mapper(self, random_state: Any) -> Mapper:
        self._validate_params()
        for name, value in _FIXED.items():
            if (given := getattr(self, name)) != value:
                raise ValueError(f"{name}={given!r} is not supported; use umap-learn for it")
        if (self.a is None) != (self.b is None):
            raise ValueError(f"a and b must be given together, got {self.a} and {self.b}")
        curve = (
            checked_curve(self.min_dist, self.spread)
            if self.a is None or self.b is None
            else (self.a, self.b)
        )
        a, b = map(float, curve)
        return Mapper(
            *checked_sizes(self.n_components, self.n_neighbors, self.n_epochs),
            *effective_metric(self.metric, self.metric_kwds, params_name="metric_kwds"),
            Forces(
                a,
                b,
                float(self.repulsion_strength),
                int(self.negative_sample_rate),
                float(self.learning_rate),
            ),
            seed=int(check_random_state(random_state).randint(2**31 - 1)),
            progress=True if self.verbose else None,
            local_connectivity=float(self.local_connectivity),
            set_op_mix_ratio=self.set_op_mix_ratio,
            disconnection_distance=self.disconnection_distance,
            target_weight=self.target_weight,
        )

    def _given_neighbors(self) -> tuple[Array, Array] | None:
        """Give `precomputed_knn` as `knn_graph` would, without each row itself or else its last neighbour."""
        if not self.precomputed_knn or self.precomputed_knn[0] is None:
            return None
        arrays = [np.asarray(each) for each in self.precomputed_knn[:2]]
        if len(arrays) < 2 or arrays[0].ndim != 2 or arrays[0].shape != arrays[1].shape or not arrays[0].size:
            raise ValueError(
                "precomputed_knn must start with the ids and the distances, as 2-D arrays of one shape"
            )
        ids, distances = arrays
        if ids.dtype.kind not in "iu" or ids.shape[1] < min(self.n_neighbors, len(ids) - 1):
            raise ValueError(
                f"precomputed_knn must start with the ids of each row's {self.n_neighbors} nearest, got "
                f"{ids.dtype} values of shape {ids.shape}"
            )
        order = np.argsort(ids == np.arange(len(ids))[:, None], axis=1, kind="stable")[:, :-1]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags


def numbered_classes(y: ArrayLike | None, rows: Array) -> Array | None:
    """Number the classes from 0, and keep -1 for an unknown one."""
    if y is None:
        return None
    labels = column_or_1d(y)
    check_consistent_length(rows, labels)
    # Whatever is neither a number nor text, such as None or pandas' NA, is missing.
    known = np.array(
        [isinstance(each, str | bytes | Real) and each == each != -1 for each in labels.tolist()]
    )
    classes = np.full(len(labels), -1)
    classes[known] = np.unique(labels[known], return_inverse=True)[1]
    return classes
