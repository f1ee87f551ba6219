"""The calls that can run on the GPU.

Where a library keeps its arithmetic in a private function, that function is the target. The library's own
code then checks the arguments, gives the warnings and stores the fitted state.
"""

from collections.abc import Callable
from typing import NamedTuple

from . import costs


class Call(NamedTuple):
    name: str  # as `-v` shows it
    target: str  # a function of the module, or a class's method
    estimate: Callable[..., float | None]  # from `costs`
    on_gpu: str  # a function in `calls/`, which takes the original and then its arguments
    varies: bool = False  # whether a random draw or an order of ties makes the two results differ
    spared: tuple[str, ...] = ()  # packages whose own calls always go to the original


# They factorize matrices of distances and take their differences, as for a Gaussian process.
_LIBRARIES = ("scipy.", "sklearn.", "umap.", "hdbscan.", "pynndescent.", "wgpukernels.")
# They compare a neighbour's distance with one that they compute themselves, as for mutual information.
_COMPARERS = ("sklearn.cluster.", "sklearn.feature_selection.")


def _hdbscan(target: str, estimate: Callable[..., float], on_gpu: str = "hdbscan_by_tree") -> Call:
    return Call("hdbscan.HDBSCAN.fit", target, estimate, f"density.{on_gpu}", varies=True)


# By the module that defines the target.
CALLS = {
    "scipy.spatial.distance": [
        Call("cdist", "cdist", costs.cdist, "distances.cdist", spared=_LIBRARIES),
        Call("pdist", "pdist", costs.pdist, "distances.pdist", spared=_LIBRARIES),
    ],
    "sklearn.metrics.pairwise": [
        Call(
            "pairwise_distances", "pairwise_distances", costs.pairwise, "pairs.distances", spared=_LIBRARIES
        ),
    ],
    "sklearn.metrics.cluster._unsupervised": [
        Call("silhouette_samples", "silhouette_samples", costs.silhouettes, "pairs.silhouettes"),
    ],
    "sklearn.neighbors._base": [
        Call(
            "kneighbors", "KNeighborsMixin.kneighbors", costs.nearest, "neighbors.nearest", spared=_COMPARERS
        ),
        Call(
            "radius_neighbors",
            "RadiusNeighborsMixin.radius_neighbors",
            costs.within,
            "neighbors.within",
            spared=_COMPARERS,
        ),
    ],
    "sklearn.neighbors._classification": [
        Call(
            "KNeighborsClassifier.predict_proba",
            "KNeighborsClassifier.predict_proba",
            costs.votes,
            "neighbors.votes",
        ),
    ],
    "sklearn.neighbors._kde": [
        Call(
            "KernelDensity.score_samples", "KernelDensity.score_samples", costs.densities, "pairs.densities"
        ),
    ],
    "sklearn.cluster._kmeans": [
        Call("KMeans.fit (seeding)", "KMeans._init_centroids", costs.seeding, "kmeans.seeds", varies=True),
        Call("KMeans.fit", "_kmeans_single_lloyd", costs.lloyd, "kmeans.lloyd"),
        Call("KMeans.fit", "_kmeans_single_elkan", costs.lloyd, "kmeans.lloyd"),
        Call("KMeans.predict", "_labels_inertia_threadpool_limit", costs.labelling, "kmeans.labels"),
        Call("KMeans.transform", "KMeans._transform", costs.centre_distances, "kmeans.centre_distances"),
    ],
    "sklearn.cluster._dbscan": [Call("DBSCAN.fit", "DBSCAN.fit", costs.dbscan, "density.dbscan")],
    "sklearn.cluster._hdbscan.hdbscan": [
        Call("HDBSCAN.fit", "_hdbscan_prims", costs.prim, "density.sklearn_by_tree", varies=True),
        Call("HDBSCAN.fit", "_hdbscan_brute", costs.prim, "density.sklearn_by_matrix", varies=True),
    ],
    "sklearn.decomposition._nmf": [
        Call("NMF", "_fit_coordinate_descent", costs.nmf, "nmf.coordinate_descent"),
        Call("NMF", "_fit_multiplicative_update", costs.nmf, "nmf.multiplicative_updates"),
    ],
    "hdbscan.hdbscan_": [
        _hdbscan("_hdbscan_generic", costs.prim, "hdbscan_by_matrix"),
        _hdbscan("_hdbscan_prims_kdtree", costs.prim),
        _hdbscan("_hdbscan_prims_balltree", costs.prim),
        _hdbscan("_hdbscan_boruvka_kdtree", costs.boruvka),
        _hdbscan("_hdbscan_boruvka_balltree", costs.boruvka),
    ],
    "umap.umap_": [
        Call("UMAP.fit", "UMAP.fit", costs.umap, "umap.fit", varies=True),
        Call("UMAP.transform", "UMAP.transform", costs.umap, "umap.transform", varies=True),
    ],
}
