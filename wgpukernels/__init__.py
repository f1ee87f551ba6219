"""SciPy's distances and HNSW vector search on any GPU. Only the names in `__all__` are public."""

from .arguments import to_device
from .distance.pairwise import cdist, pdist
from .distance.squareform import squareform
from .hnsw.index import HNSWIndex, hnsw_search
from .neighbors.results import Neighbors
from .runtime.array import DeviceArray
from .runtime.device import cache_info, devices, synchronize, use_device
from .runtime.errors import DeviceError
from .runtime.pipelines import LayoutKey
from .similarity import similarity_scores

__all__ = [
    "DeviceArray",
    "DeviceError",
    "HNSWIndex",
    "LayoutKey",
    "Neighbors",
    "cache_info",
    "cdist",
    "devices",
    "hnsw_search",
    "pdist",
    "similarity_scores",
    "squareform",
    "synchronize",
    "to_device",
    "use_device",
]
