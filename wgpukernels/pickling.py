"""Keeping what users have pickled loadable, wherever its class is defined.

A pickle names each class by its module. New ones name a public package, so the code is free to move.
"""

import sys
from functools import partial
from types import ModuleType

# Pickles of earlier releases name the module that defined each class. These modules are gone, and any other
# that such a pickle names must come here if its class moves. tests/test_released.py opens them all.
_MOVED_CLASSES = {
    "neighbors.flat": ["FlatIndex"],
    "runtime.adapters": ["DeviceInfo"],
    "runtime.bindings": ["LayoutKey"],
    "runtime.pipelines": ["CacheInfo", "LayoutKey"],
}


def pickle_by_public_names(module: ModuleType, package: str | None = None) -> None:
    """Make pickles name `package`, or else `module` itself, as the home of everything in its `__all__`."""
    for name in module.__all__:
        getattr(module, name).__module__ = package or module.__name__


def accept_released_pickles(package: ModuleType) -> None:
    """Put a stand-in in the place of each module that is gone. It imports nothing until a pickle asks."""

    def moved_class(names: list[str], name: str) -> object:
        if name not in names:
            raise AttributeError(name)
        return getattr(package, name)

    for module, names in _MOVED_CLASSES.items():
        path = f"{package.__name__}.{module}"
        sys.modules[path] = ModuleType(path)
        vars(sys.modules[path])["__getattr__"] = partial(moved_class, names)
