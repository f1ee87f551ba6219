"""The public names, which the package takes from here when one of them is first used."""

from .clustering.dbscan import DensityClustering, dbscan
from .clustering.hdbscan import HierarchicalClustering, hdbscan
from .clustering.kmeans import Clustering, kmeans
from .distance.cdist_reduce import cdist_reduce
from .distance.maxsim import maxsim
from .distance.normalization import normalize
from .distance.pairwise import cdist, pdist
from .distance.scoring import cosine_similarity, dot_product, euclidean_distance
from .distance.silhouette import silhouette_samples
from .distance.squareform import squareform
from .factorization.nmf import Factorization, nmf
from .graph.components import connected_components
from .graph.knn_graph import knn_graph
from .graph.spanning_tree import spanning_tree
from .hnsw.index import HNSWIndex, hnsw_build, hnsw_search
from .index.flat import FlatIndex
from .index.ids.filters import Filter
from .inputs.arrays import empty, to_device
from .loading import load_index
from .manifold.umap import umap
from .metrics.custom import Metric
from .neighbors.knn import knn, radius_search
from .neighbors.pairs import pairs_within
from .neighbors.results import Neighbors, Pairs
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
from .runtime.backend.adapters import DeviceInfo
from .runtime.device import cache_info, devices, synchronize, use_device
from .runtime.errors import DeviceError
from .runtime.shaders.bindings import LayoutKey
from .runtime.shaders.pipelines import CacheInfo
from .runtime.submit.profiling import profile
from .selection.filtering import filter_by_similarity
from .selection.topk import topk
from .user_kernel import Kernel

__all__ = [
    "CacheInfo",
    "Clustering",
    "DensityClustering",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Factorization",
    "Filter",
    "FlatIndex",
    "HNSWIndex",
    "HierarchicalClustering",
    "Kernel",
    "LayoutKey",
    "Metric",
    "Neighbors",
    "Pairs",
    "cache_info",
    "cdist",
    "cdist_reduce",
    "connected_components",
    "cosine_similarity",
    "dbscan",
    "devices",
    "dot_product",
    "empty",
    "euclidean_distance",
    "filter_by_similarity",
    "frobenius_norm",
    "hdbscan",
    "hnsw_build",
    "hnsw_search",
    "kl_divergence",
    "kmeans",
    "knn",
    "knn_graph",
    "load_index",
    "max",
    "max_abs_diff",
    "maxsim",
    "min",
    "nmf",
    "normalize",
    "pairs_within",
    "pdist",
    "profile",
    "radius_search",
    "reconstruction_error",
    "silhouette_samples",
    "similarity_scores",
    "spanning_tree",
    "squareform",
    "sum",
    "synchronize",
    "to_device",
    "topk",
    "umap",
    "use_device",
]
