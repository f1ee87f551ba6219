"""scikit-learn's estimators and functions, on the GPU. Needs the `sklearn` extra."""

import sys as _sys

from ...pickling import pickle_by_public_names
from ._cluster import KMeans
from ._dbscan import DBSCAN
from ._decomposition import NMF
from ._density import KernelDensity
from ._hdbscan import HDBSCAN
from ._manifold import UMAP
from ._neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer
from ._pairwise import pairwise_distances, silhouette_samples, silhouette_score
from ._predictors import KNeighborsClassifier, KNeighborsRegressor, LocalOutlierFactor

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "NMF",
    "UMAP",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
    "pairwise_distances",
    "silhouette_samples",
    "silhouette_score",
]

pickle_by_public_names(_sys.modules[__name__])
