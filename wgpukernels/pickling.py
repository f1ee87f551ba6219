"""Keeping what users have pickled loadable, wherever its class is defined.

A pickle names each class by its module. New ones name a public package, so the code is free to move.
"""

import sys
from types import ModuleType

# Pickles of earlier releases name the module that defined each class. These modules are gone, and any other
# that such a pickle names must come here if its class moves. tests/test_released.py opens them all.
_MOVED_CLASSES = {
    "neighbors.flat": ["FlatIndex"],
    "runtime.adapters": ["DeviceInfo"],
    "runtime.bindings": ["LayoutKey"],
    "runtime.pipelines": ["CacheInfo", "LayoutKey"],
}


def pickle_by_public_names(package: ModuleType) -> None:
    for name in package.__all__:
        getattr(package, name).__module__ = package.__name__


def accept_released_pickles(package: ModuleType) -> None:
    for module, names in _MOVED_CLASSES.items():
        path = f"{package.__name__}.{module}"
        sys.modules[path] = ModuleType(path)
        vars(sys.modules[path]).update({name: getattr(package, name) for name in names})
