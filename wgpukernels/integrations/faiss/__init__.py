"""A stand-in for the `faiss` module, which searches, builds graphs and clusters on the GPU.

It needs the `faiss` extra. Every name that is not defined here is Faiss's own.

Examples
--------
>>> import numpy as np
>>> from wgpukernels.integrations import faiss
>>> index = faiss.IndexFlatL2(2)
>>> index.add(np.array([[0, 0], [3, 4]]))
>>> index.search(np.array([[0, 0]]), 2)[0].tolist()
[[0.0, 25.0]]
"""

import sys as _sys
import typing as _typing

import faiss as __wrapped__
from faiss import contrib as contrib

from ._functions import FUNCTIONS as _FUNCTIONS
from ._functions import knn as knn
from ._indexes import STAND_INS as _STAND_INS
from ._kmeans import Kmeans as Kmeans

globals().update(_FUNCTIONS, **{kind.__name__: kind for kind in _STAND_INS.values()})
for _name in (*_FUNCTIONS, *(kind.__name__ for kind in _STAND_INS), "Kmeans", "knn"):
    globals()[_name].__module__ = __name__

__all__ = [name for name in vars(__wrapped__) if not name.startswith("_")]
# Once this package is `sys.modules["faiss"]`, Python looks here for Faiss's submodules.
_sys.modules[__name__].__path__.extend(__wrapped__.__path__)


def __getattr__(name: str) -> _typing.Any:
    return getattr(__wrapped__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *dir(__wrapped__)})
