"""scikit-learn's estimators, on the GPU. Needs the `sklearn` extra."""

import sys as _sys

from ...pickling import pickle_by_public_names
from ._cluster import KMeans
from ._decomposition import NMF
from ._neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = ["NMF", "KMeans", "KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]

pickle_by_public_names(_sys.modules[__name__])
