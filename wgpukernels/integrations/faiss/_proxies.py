"""Subclasses of Faiss's classes that notice every use which could make a `Twin` stale.

Faiss's C++ code reaches an object only through its attribute `this`. A proxy passes the uses that are listed
here to the native object, so they never read its own `this`. Any other use does. Unless that use is known to
be harmless, it might keep a pointer and change the index later, so the index is left to Faiss for good.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any, Self

import faiss

from ._twin import Twin, downcast

# Attributes whose values the twin either ignores, or reads at each call.
_SETTINGS = {
    *("thisown", "own_fields", "verbose", "is_trained", "metric_arg", "use_heap", "query_batch_size"),
    *("efSearch", "efConstruction", "check_relative_distance", "search_bounded_queue"),
    *("rangestat", "rangestat_arg"),
}
_READ_ROWS = (
    *("reconstruct", "reconstruct_n", "reconstruct_batch", "compute_residual", "compute_residual_n"),
    *("compute_distance_subset", "sa_code_size", "sa_encode", "sa_decode", "check_consistency"),
    *("nb_neighbors", "cum_nb_neighbors", "construct_rev_map", "__repr__"),
)
_READ_GRAPH = (
    *("search", "search_ex", "range_search", "assign", "search_and_reconstruct", "__getstate__"),
    *("size", "at", "print_neighbor_stats"),
)
# Functions of Faiss's that take an index, keep no pointer to it, and change at most its settings.
_HARMLESS = {
    *("write_index", "write_index_binary", "clone_index", "clone_binary_index", "try_extract_index_ivf"),
    *("extract_index_ivf", "check_compatible_for_merge", "set_index_parameter", "set_index_parameters"),
    "initialize",
}


class _Kind(type):
    """Makes `isinstance(x, proxy class)` mean what it does for the class of Faiss's that it stands for."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, kind: type) -> bool:
        return type.__subclasscheck__(vars(cls).get("_faiss_class", cls), kind)


class Proxy(metaclass=_Kind):
    """Stands for an index, or for a part of one such as its `hnsw` or `codes`."""

    _faiss_class: Any
    _native: Any
    _twin: Twin

    @classmethod
    def _of(cls, native: Any, twin: Twin) -> Self:
        proxy = object.__new__(cls)
        vars(proxy).update(_native=native, _twin=twin)
        return proxy

    @property
    def this(self) -> Any:
        """Faiss's C++ code asks for this. The Python function that called that code tells what it is for."""
        caller = sys._getframe(1)
        if caller.f_code.co_name in _HARMLESS and caller.f_globals["__name__"].startswith("faiss."):
            self._twin.settle()
        else:
            self._twin.leave_to_faiss()
        return self._native.this

    def _in_faiss(self) -> Any:
        """Give the native object, up to date, to a caller that neither changes it nor keeps it."""
        self._twin.settle()
        return self._native


def forwarded(
    kind: Any, names: tuple[str, ...], context: Callable[[Twin], AbstractContextManager[Any]]
) -> dict[str, Any]:
    """Give methods that call the native object's, in a context that keeps the twin in step."""

    def forward(name: str) -> Callable[..., Any]:
        @wraps(getattr(kind, name))
        def method(self: Proxy, *arguments: Any, **options: Any) -> Any:
            with context(self._twin):
                return getattr(self._native, name)(*arguments, **options)

        return method

    # Faiss's method `name` takes arrays, and calls `name_c` with pointers.
    return {each: forward(each) for name in names for each in (name, f"{name}_c") if hasattr(kind, each)}


def _settled(twin: Twin) -> AbstractContextManager[None]:
    twin.settle()
    return nullcontext()


def _attribute(kind: Any, name: str) -> property:
    original, reads_graph = getattr(kind, name), kind is faiss.HNSW and name not in _SETTINGS
    read, write = original.fget, original.fset

    def get(self: Proxy) -> Any:
        value = read(self._in_faiss() if reads_graph else self._native)
        # Searches read an id map's tables afresh, so anyone may change those.
        if value is None or isinstance(value, int | float) or name in ("id_map", "rev_map"):
            return value
        if not hasattr(value, "this"):  # a bare pointer
            self._twin.leave_to_faiss()
        if self._twin.is_left_to_faiss:
            return value
        part = downcast(value) if isinstance(value, faiss.Index) else value
        return _part_class(type(part))._of(part, self._twin)  # type: ignore[arg-type]

    def set_setting(self: Proxy, value: Any) -> None:
        write(self._native, value)

    return property(get, set_setting if name in _SETTINGS else write, doc=original.__doc__)


def proxy_members(kind: Any) -> dict[str, Any]:
    """Give the members with which a proxy can be read, as an object of Faiss's class `kind` can."""
    names = [name for name in dir(kind) if isinstance(getattr(kind, name), property)]
    return {
        "_faiss_class": kind,
        "__doc__": kind.__doc__,
        **{name: _attribute(kind, name) for name in names},
        **forwarded(kind, _READ_ROWS, nullcontext),
        **forwarded(kind, _READ_GRAPH, _settled),
    }


def _pickled_as_native(part: Proxy, protocol: int) -> Any:
    return part._in_faiss().__reduce__()


@cache
def _part_class(kind: type) -> type[Proxy]:
    return type(kind.__name__, (Proxy, kind), proxy_members(kind) | {"__reduce_ex__": _pickled_as_native})
