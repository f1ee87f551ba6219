"""scikit-learn's estimators, on the GPU. Needs the `sklearn` extra."""

from ._cluster import KMeans
from ._neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = ["KMeans", "KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]
