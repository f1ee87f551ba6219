"""SciPy's distances, vector search, k-means and NMF on any GPU. Only the names in `__all__` are public."""

from . import released_paths
from .clustering.kmeans import kmeans
from .distance.normalization import normalize
from .distance.pairwise import cdist, pdist
from .distance.scoring import cosine_similarity, dot_product, euclidean_distance
from .distance.squareform import squareform
from .factorization.nmf import nmf
from .hnsw.index import HNSWIndex, hnsw_build, hnsw_search
from .index.filters import Filter
from .index.flat import FlatIndex
from .inputs.arrays import empty, to_device
from .loading import load_index
from .metrics.custom import Metric
from .neighbors.knn import knn, radius_search
from .neighbors.results import Neighbors
from .neighbors.similarity import similarity_scores
from .reduction.functions import (
    frobenius_norm,
    kl_divergence,
    max,
    max_abs_diff,
    min,
    reconstruction_error,
    sum,
)
from .runtime.array import DeviceArray
from .runtime.bindings import LayoutKey
from .runtime.device import cache_info, devices, synchronize, use_device
from .runtime.errors import DeviceError
from .runtime.profiling import profile
from .selection.filtering import filter_by_similarity
from .selection.topk import topk
from .user_kernel import Kernel
from .version import __version__ as __version__

__all__ = [
    "DeviceArray",
    "DeviceError",
    "Filter",
    "FlatIndex",
    "HNSWIndex",
    "Kernel",
    "LayoutKey",
    "Metric",
    "Neighbors",
    "cache_info",
    "cdist",
    "cosine_similarity",
    "devices",
    "dot_product",
    "empty",
    "euclidean_distance",
    "filter_by_similarity",
    "frobenius_norm",
    "hnsw_build",
    "hnsw_search",
    "kl_divergence",
    "kmeans",
    "knn",
    "load_index",
    "max",
    "max_abs_diff",
    "min",
    "nmf",
    "normalize",
    "pdist",
    "profile",
    "radius_search",
    "reconstruction_error",
    "similarity_scores",
    "squareform",
    "sum",
    "synchronize",
    "to_device",
    "topk",
    "use_device",
]

released_paths.register()
