"""Distances and search over Dask arrays, for more GPUs or machines than one. Needs the `dask` extra."""

import sys as _sys

from ...pickling import pickle_by_public_names
from ._functions import _cdist, _knn, _merge, _scales, cdist, knn
from ._index import ShardedIndex

__all__ = ["ShardedIndex", "cdist", "knn"]

pickle_by_public_names(_sys.modules[__name__])
# A pickled lazy array names its tasks' functions, so those must stay here too.
for _task in (_cdist, _knn, _merge, _scales):
    _task.__module__ = __name__
