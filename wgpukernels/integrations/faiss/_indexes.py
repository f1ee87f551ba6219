"""The stand-ins for Faiss's index classes.

Faiss's `search` checks and converts its arguments, and then calls `search_c` with pointers. Only that second
step is replaced here, so the signatures and the errors are Faiss's own. The other methods work alike.
"""

import importlib
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from ._conventions import array_at, pad, scores_of, selected_rows, strictly_within
from ._proxies import Proxy, forwarded, proxy_members
from ._twin import FLAT, GRAPHS, Twin, downcast, view

_ID_MAPS = (faiss.IndexIDMap, faiss.IndexIDMap2, faiss.IndexBinaryIDMap, faiss.IndexBinaryIDMap2)
_APPEND = ("add_sa_codes",)
_REWRITE = ("train", "reset", "remove_ids", "permute_entries")
# Work is counted in the multiply-adds of a matrix product, which Faiss uses only for many queries of a flat
# index. These are rough costs in that unit: of any other multiply-add, and of asking a selector about a row.
_LOOP_WORK, _SELECTION_WORK = 4, 128
_MANY_QUERIES = 20


def _are_usual(number: Any, kind: type, params: Any) -> bool:
    """Tell whether a search's arguments have the usual types. Faiss gets the others, and may refuse them."""
    return isinstance(number, kind) and (params is None or isinstance(params, faiss.SearchParameters))


class StandIn(Proxy):
    """An index of Faiss's that searches, and links the rows of a graph, on the GPU."""

    def __init__(self, *arguments: Any) -> None:
        kind, inner = self._faiss_class, arguments[0] if arguments else None
        if kind in _ID_MAPS and isinstance(inner, StandIn) and inner._faiss_class not in _ID_MAPS:
            vars(self).update(_native=kind(inner._native, *arguments[1:]), _twin=inner._twin)
        else:  # an id map of any other index is left to Faiss, as a kind that a twin does not know
            vars(self).update(_native=(native := kind(*arguments)), _twin=Twin(native))

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) not in STAND_INS.values():  # a user's subclass
            return super().__reduce_ex__(protocol)
        # A program that knows this package as `faiss` writes pickles which Faiss alone can open.
        package = "faiss" if sys.modules.get("faiss") is sys.modules[__package__] else __package__
        suffix = "_binary" if self._twin.is_binary else ""
        data = getattr(faiss, f"serialize_index{suffix}")(self._in_faiss())
        return methodcaller(f"deserialize_index{suffix}", data), (_ModuleName(package),)

    def __setstate__(self, state: dict[str, bytes]) -> None:
        native = faiss.deserialize_index(np.frombuffer(state["this"], np.uint8))
        vars(self).update(_native=native, _twin=_twin_of(native))

    @property
    def _id_map(self) -> Any:
        return self._native.id_map if self._faiss_class in _ID_MAPS else None

    def _name(self, method: str) -> str:
        return f"faiss.{self._faiss_class.__name__}.{method}"

    def _queries(self, pointer: Any, n: int) -> NDArray[Any]:
        if self._twin.is_binary:
            return array_at(pointer, np.uint8, n, self._native.code_size)
        return array_at(pointer, np.float32, n, self._native.d)

    def _labels(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.where(rows < 0, -1, view(id_map)[rows]) if (id_map := self._id_map) else rows

    def _work(self, n: int, beam: int) -> int:
        """Give the work that Faiss needs to find the neighbours of `n` rows."""
        twin, rows = self._twin, self._native.ntotal
        rows = min(rows, beam * twin.hnsw.nb_neighbors(0)) if twin.hnsw else rows
        terms = self._native.code_size // 8 + 1 if twin.is_binary else self._native.d
        is_product = n >= _MANY_QUERIES and type(twin.native) in FLAT
        return int(n * rows * terms * (1 if is_product else _LOOP_WORK))

    def _try_search(self, n: int, x: Any, k: int, distances: Any, labels: Any, params: Any) -> bool:
        """Search on the GPU if the call belongs there, and tell whether it did."""
        twin, total = self._twin, self._native.ntotal
        if not (n and total and _are_usual(k, int, params)):
            return False
        tuned = params if isinstance(params, faiss.SearchParametersHNSW) else twin.hnsw
        beam = max(tuned.efSearch, k) if twin.hnsw else k
        work, options = self._work(n, beam), {"ef": beam} if twin.hnsw else {}

        def search(gpu: Any) -> bool:
            out_scores = array_at(distances, np.int32 if twin.is_binary else np.float32, n, k)
            out_labels, allow = array_at(labels, np.int64, n, k), selected_rows(params, self._id_map, total)
            found, rows = gpu.search(self._queries(x, n), k, allow=allow, progress=False, **options)
            out_scores[:] = pad(scores_of(found, twin.metric, self._native.d), rows, twin.metric)
            out_labels[:] = self._labels(rows)
            return True

        # Faiss's walk asks a selector only about the rows that it meets, but first it needs all the links.
        is_walkable = twin.hnsw and not twin.has_unlinked_rows
        is_brief = is_walkable and params and params.sel and work < _SELECTION_WORK * total
        lacking = "a selector for so few queries" if is_brief else None
        return bool(twin.run(self._name("search"), work, search, lacking))

    def search_c(self, n: int, x: Any, k: int, distances: Any, labels: Any, params: Any = None) -> None:
        if not self._try_search(n, x, k, distances, labels, params):
            self._in_faiss().search_c(n, x, k, distances, labels, params)

    def assign_c(self, n: int, x: Any, labels: Any, k: int = 1) -> None:
        distances = np.empty((n, k), np.int32 if self._twin.is_binary else np.float32)
        if not (k and self._try_search(n, x, k, faiss.swig_ptr(distances), labels, None)):
            self._in_faiss().assign_c(n, x, labels, k)

    def search_and_reconstruct_c(
        self, n: int, x: Any, k: int, distances: Any, labels: Any, rows: Any, params: Any = None
    ) -> None:
        if not self._try_search(n, x, k, distances, labels, params):
            self._in_faiss().search_and_reconstruct_c(n, x, k, distances, labels, rows, params)
            return
        keys, out = array_at(labels, np.int64, n * k), array_at(rows, np.float32, n * k, self._native.d)
        out[keys < 0] = np.nan
        out[keys >= 0] = self._native.reconstruct_batch(keys[keys >= 0])

    def range_search_c(self, n: int, x: Any, radius: Any, result: Any, params: Any = None) -> None:
        twin, total = self._twin, self._native.ntotal

        def search(gpu: Any) -> bool:
            allow = selected_rows(params, self._id_map, total)
            counts, scores, rows = strictly_within(twin, gpu, self._queries(x, n), radius, allow)
            faiss.rev_swig_ptr(result.lims, n)[:] = counts
            result.do_allocation()
            faiss.rev_swig_ptr(result.distances, len(rows))[:] = scores
            faiss.rev_swig_ptr(result.labels, len(rows))[:] = self._labels(rows)
            return True

        is_usual = n and total and _are_usual(radius, int if twin.is_binary else float, params)
        work = self._work(n, twin.hnsw.efSearch if twin.hnsw else 0)
        if not (is_usual and twin.run(self._name("range_search"), work, search)):
            self._in_faiss().range_search_c(n, x, radius, result, params)

    def _try_link(self, n: int, method: str, store: Any) -> bool:
        """Add rows to a graph on the GPU if the call belongs there, and tell whether it did."""
        twin = self._twin
        if not (twin.hnsw and n and twin.native.is_trained):
            return False
        scored = min(twin.native.ntotal + n // 2, twin.hnsw.efConstruction * twin.hnsw.nb_neighbors(0))
        return twin.link(self._name(method), n * scored * twin.native.d * _LOOP_WORK, store)

    def add_c(self, n: int, x: Any) -> None:
        if self._id_map or not self._try_link(n, "add", lambda storage: storage.add_c(n, x)):
            with self._twin.appending():
                self._native.add_c(n, x)

    def add_with_ids_c(self, n: int, x: Any, ids: Any) -> None:
        def store(storage: Any) -> None:
            """Let the id map record the ids, while the rows bypass the graph."""
            id_map, graph = self._native, self._native.index
            id_map.index = storage
            try:
                id_map.add_with_ids_c(n, x, ids)
            finally:
                id_map.index = graph

        if not (self._id_map and self._try_link(n, "add_with_ids", store)):
            with self._twin.appending():
                self._native.add_with_ids_c(n, x, ids)

    # `faiss.contrib.torch_utils` calls the next three, which also name the type of the values.

    def search_ex(self, n: int, x: Any, numeric_type: int, *rest: Any) -> None:
        if numeric_type == faiss.Float32:
            self.search_c(n, x, *rest)
        else:
            self._in_faiss().search_ex(n, x, numeric_type, *rest)

    def add_ex(self, n: int, x: Any, numeric_type: int) -> None:
        if numeric_type == faiss.Float32:
            self.add_c(n, x)
        else:
            with self._twin.appending():
                self._native.add_ex(n, x, numeric_type)

    def add_with_ids_ex(self, n: int, x: Any, numeric_type: int, ids: Any) -> None:
        if numeric_type == faiss.Float32:
            self.add_with_ids_c(n, x, ids)
        else:
            with self._twin.appending():
                self._native.add_with_ids_ex(n, x, numeric_type, ids)

    def merge_from(self, otherIndex: Any, add_id: int = 0) -> None:
        is_ours = isinstance(otherIndex, StandIn)
        # Faiss empties the other index.
        with self._twin.appending(), otherIndex._twin.rewriting() if is_ours else nullcontext():
            self._native.merge_from(otherIndex._native if is_ours else otherIndex, add_id)


@dataclass
class _ModuleName:
    """Stands for a module in a pickle, which cannot hold one, and becomes the module when it is loaded."""

    name: str

    def __reduce__(self) -> Any:
        return importlib.import_module, (self.name,)

    def __getattr__(self, attribute: str) -> Any:  # `copy.copy` passes this object on as it is
        return getattr(sys.modules[self.name], attribute)


def _inner_index(id_map: StandIn) -> Any:
    twin = id_map._twin
    return (
        id_map._native.index if twin.is_left_to_faiss else STAND_INS[type(twin.native)]._of(twin.native, twin)
    )


def _stand_in_class(kind: Any) -> type[StandIn]:
    members = (
        proxy_members(kind)
        | forwarded(kind, _APPEND, Twin.appending)
        | forwarded(kind, _REWRITE, Twin.rewriting)
    )
    if kind in _ID_MAPS:
        members["index"] = property(_inner_index, kind.index.fset)
    # Leave out those that would hide a method of `StandIn`, or the method of Faiss's that calls it.
    kept = {name: each for name, each in members.items() if not {name, f"{name}_c"} & set(vars(StandIn))}
    return type(kind.__name__, (StandIn, kind), kept | {"__doc__": kind.__doc__})


STAND_INS = {
    kind: _stand_in_class(kind)
    for kind in (*FLAT, *GRAPHS, *_ID_MAPS, faiss.IndexScalarQuantizer, faiss.IndexBinaryFlat)
}


def _twin_of(native: Any) -> Twin:
    inner = downcast(native.index) if type(native) in _ID_MAPS else None
    return Twin(inner, native) if type(inner) in STAND_INS else Twin(native)


def adopted(native: Any) -> Any:
    """Give a stand-in for a new index that nothing else refers to, or the index if we lack its kind."""
    return STAND_INS[type(native)]._of(native, _twin_of(native)) if type(native) in STAND_INS else native
