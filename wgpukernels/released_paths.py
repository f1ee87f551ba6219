"""The modules that pickles from earlier releases name.

A pickle records where a class or function was defined. When a public name moves, its old module goes here.
"""

import sys
from importlib import import_module

_MOVED = {
    "arguments": "inputs.arrays",
    "neighbors.flat": "index.flat",
    "normalization": "distance.normalization",
    "scoring": "distance.scoring",
    "similarity": "neighbors.similarity",
}


def register() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"wgpukernels.{old}"] = import_module(f"wgpukernels.{new}")
