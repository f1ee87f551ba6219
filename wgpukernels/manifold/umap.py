"""The public side of UMAP: `umap`, and checking its settings."""

from typing import Any

from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray
from ..inputs.scalars import non_negative, whole_number
from ..inputs.sparse import dense_or_sparse
from ..metrics.custom import Metric
from ..neighbors.results import Neighbors
from ..runtime.array import DeviceArray, copy_on_device, device_for
from .layout import Forces, fit_curve
from .mapper import MOST_COMPONENTS, MOST_NEIGHBORS, Mapper


def umap(
    x: ArrayLike,
    n_components: int = 2,
    *,
    n_neighbors: int = 15,
    metric: str | Metric = "euclidean",
    min_dist: float = 0.1,
    spread: float = 1.0,
    n_epochs: int | None = None,
    init: str | ArrayLike = "spectral",
    neighbors: Neighbors | None = None,
    seed: int = 0,
    packed: bool | int = False,
    progress: bool | None = None,
    **kwargs: Any,
) -> AnyArray:
    """Map the rows of `x` to a few dimensions by UMAP, so that neighbours stay near each other.

    The method is that of McInnes, Healy and Melville (2018), and the arguments mean what umap-learn's do.

    Parameters
    ----------
    x : array_like or sparse matrix, (n, d)
    n_components : int
        The map's dimensions, from 1 to 100.
    n_neighbors : int
        The rows in a neighbourhood, counting the row itself, from 2 to 1,024. More keeps larger shapes, and
        fewer keeps finer ones.
    metric, packed, **kwargs
        As in `cdist`.
    min_dist, spread : float
        How closely neighbours may pack in the map, and the scale over which they count as near.
    n_epochs : int, optional
        The length of the layout. By default it is 500 for up to 10,000 rows, and 200 for more.
    init : {"spectral", "pca", "random"} or array_like, (n, n_components)
        Where the rows start.
    neighbors : Neighbors, optional
        A result of `knn_graph` for `x`, with a `k` of at least `n_neighbors - 1`. By default the graph is
        exact while that is quick, and approximate past that.
    seed : int
        The same seed gives the same map, on one device.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one on a terminal.

    Returns
    -------
    float32 array, (n, n_components)
        It is on the device if an argument is.

    Examples
    --------
    >>> import numpy as np
    >>> import wgpukernels as wk
    >>> x = np.random.default_rng(0).random((60, 8)) + 9 * (np.arange(60) // 30)[:, None]
    >>> places = wk.umap(x)
    >>> places.shape, bool((wk.knn_graph(places, 5).ids[:30] < 30).all())
    ((60, 2), True)
    """
    matrix, forces = dense_or_sparse("x", x), Forces(*checked_curve(min_dist, spread), 1.0, 5, 1.0)
    sizes = checked_sizes(n_components, n_neighbors, n_epochs)
    mapper = Mapper(*sizes, metric, kwargs, forces, whole_number("seed", seed, 0), progress, packed)
    places = mapper.fit(matrix, init, neighbors)[0]
    resident = [each for each in (matrix, init, *(neighbors or ())) if isinstance(each, DeviceArray)]
    return copy_on_device(device_for(*resident), places) if resident else places


def checked_sizes(n_components: Any, n_neighbors: Any, n_epochs: Any) -> tuple[int, int, int | None]:
    return (
        whole_number("n_components", n_components, 1, MOST_COMPONENTS),
        whole_number("n_neighbors", n_neighbors, 2, MOST_NEIGHBORS),
        None if n_epochs is None else whole_number("n_epochs", n_epochs, 0),
    )


def checked_curve(min_dist: Any, spread: Any) -> tuple[float, float]:
    min_dist, spread = non_negative("min_dist", min_dist), non_negative("spread", spread)
    if not (1e-3 <= spread <= 1e3 and min_dist <= spread):
        raise ValueError(
            f"spread must be from 0.001 to 1,000, and at least min_dist, got {spread:g} and {min_dist:g}"
        )
    return fit_curve(min_dist, spread)
