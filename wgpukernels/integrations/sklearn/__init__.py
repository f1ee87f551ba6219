"""scikit-learn's estimators, on the GPU. Needs the `sklearn` extra."""

from ._cluster import KMeans
from ._decomposition import NMF
from ._neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = ["NMF", "KMeans", "KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]
