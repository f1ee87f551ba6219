"""The GPU's copy of a Faiss index, and keeping the two in step.

Faiss's own index, the *native* one, always has every row. The twin has the first so many of them, under their
row numbers, and fetches the rest when it is next used. In an HNSW index either side may have linked more rows
than the other, and `settle` completes Faiss's graph.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

import wgpukernels as wk

from ._fallback import Result, attempt, failures

GRAPHS = (faiss.IndexHNSWFlat, faiss.IndexHNSWSQ)
FLAT = (faiss.IndexFlat, faiss.IndexFlatL2, faiss.IndexFlatIP)
METRICS = {faiss.METRIC_L2: "euclidean", faiss.METRIC_INNER_PRODUCT: "dot"}
SHARED = "a way to follow an index that Faiss's own code may change"

# The quantizers under which Faiss scores a query against the decoded rows, and a type that holds those rows.
_STORAGE: dict[int, type[np.floating[Any]]] = {
    getattr(faiss.ScalarQuantizer, f"QT_{name}"): np.float16 if name == "fp16" else np.float32
    for name in ("fp16", "bf16", "8bit", "8bit_uniform", "6bit", "4bit", "4bit_uniform")
}
_DECODED_VALUES = 1 << 26  # at a time


def downcast(index: Any) -> Any:
    """Give an index as its true class. The result does not own it."""
    binary = isinstance(index, faiss.IndexBinary)
    return faiss.downcast_IndexBinary(index) if binary else faiss.downcast_index(index)


def view(vector: Any) -> NDArray[Any]:
    """Give a C++ vector, which must not be empty, as an array. It is valid until the vector changes size."""
    return np.asarray(faiss.rev_swig_ptr(vector.data(), vector.size()))


class Twin:
    """Follows a native index that is not an id map. `owner` is any id map that keeps that index alive."""

    def __init__(self, native: Any, owner: Any = None) -> None:
        self.native, self._owner = native, owner
        self.hnsw: Any = native.hnsw if type(native) in GRAPHS else None
        self.storage = downcast(native.storage) if self.hnsw else native
        self.is_binary = isinstance(native, faiss.IndexBinary)
        self.metric = "hamming" if self.is_binary else METRICS.get(native.metric_type, "")
        self._is_quantized = type(self.storage) is faiss.IndexScalarQuantizer
        self._lacking = self._unsupported()  # for good
        self._refusal: str | None = None  # for as long as the index has these rows
        self._gpu: Any = None
        self.has_unlinked_rows = False  # whether Faiss's graph may lack some rows
        self._lock = threading.RLock()

    def _unsupported(self) -> str | None:
        storage = self.storage
        if type(storage) not in (*FLAT, faiss.IndexScalarQuantizer, faiss.IndexBinaryFlat):
            return type(self.native).__name__
        if not self.metric or storage.metric_type != self.native.metric_type:
            return f"metric_type={self.native.metric_type}"
        if self._is_quantized and storage.sq.qtype not in _STORAGE:
            return f"qtype={storage.sq.qtype}"
        return None

    @property
    def is_left_to_faiss(self) -> bool:
        return self._lacking is not None

    def leave_to_faiss(self) -> None:
        """Stop following the index, since other code is about to get a pointer to it."""
        if not self._lacking:
            with self._lock:
                self.forget()
                self._lacking = SHARED

    def forget(self) -> None:
        """Drop the GPU's copy. The next call that needs one makes it again."""
        with self._lock:
            self.settle()
            self._gpu = self._refusal = None

    @contextmanager
    def appending(self) -> Iterator[None]:
        """Let Faiss add rows. Meanwhile no thread uploads them, since they may move in memory."""
        with self._lock:
            self.settle()
            yield

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """Let Faiss change the index in any way."""
        with self._lock:
            self.forget()
            yield

    def run(
        self, name: str, work: float, call: Callable[[Any], Result], lacking: str | None = None
    ) -> Result | None:
        """Give `call` the GPU's index, or return None if Faiss must do the work."""

        def on_gpu() -> Result:
            gpu = self._up_to_date()
            try:
                return call(gpu)
            except wk.DeviceError:  # the copy may have been lost with its device
                self.forget()
                raise

        return attempt(name, work, self._lacking or self._refusal or lacking, on_gpu)

    def link(self, name: str, work: float, store: Callable[[Any], object]) -> bool:
        """Add rows to a graph, and link them on the GPU. `store` adds them to the storage that it is given.

        False means that nothing was done.
        """
        is_stored = False

        def on_gpu() -> None:
            nonlocal is_stored
            with self._lock:
                self.has_unlinked_rows = True
                try:
                    store(self.storage)
                finally:
                    self.native.ntotal = self.storage.ntotal
                is_stored = True
                self._up_to_date()

        attempt(name, work, self._lacking or self._refusal, on_gpu)
        return is_stored

    def settle(self) -> None:
        """Complete Faiss's graph: with the GPU's links, and then by Faiss for any rows that those lack."""
        if not self.has_unlinked_rows:
            return
        from ...hnsw.interchange.faiss_format import write_links

        with self._lock:
            if self._gpu is not None and len(self._gpu) > self._linked_rows():
                with suppress(wk.DeviceError):
                    write_links(self._gpu._contents.layers().without_flags(), self.hnsw)
            if self._linked_rows() < self.storage.ntotal:
                self._link_in_faiss(self._linked_rows())
            self.has_unlinked_rows = False

    def _linked_rows(self) -> int:
        return int(self.hnsw.levels.size())

    def _link_in_faiss(self, first: int) -> None:
        """Faiss links rows only as it adds them, so take them out and add them again."""
        storage, start = self.storage, first * self.storage.code_size
        codes, rows = view(storage.codes)[start:].copy(), storage.reconstruct_n(first, storage.ntotal - first)
        graph, hnsw = [getattr(self.hnsw, name) for name in ("levels", "offsets", "neighbors")], self.hnsw
        before, top = list(map(faiss.vector_to_array, graph)), (hnsw.entry_point, hnsw.max_level)
        try:
            storage.codes.resize(start)
            storage.ntotal = self.native.ntotal = first
            self.native.add(rows)
        except BaseException:  # after Ctrl-C, Faiss would count rows as linked that are not
            for array, vector in zip(before, graph, strict=True):
                faiss.copy_array_to_vector(array, vector)
            hnsw.entry_point, hnsw.max_level = top
            raise
        finally:
            storage.codes.resize(start + len(codes))
            storage.ntotal = self.native.ntotal = first + len(rows)
            view(storage.codes)[start:] = codes  # encoding a decoded row might round it again

    def _up_to_date(self) -> Any:
        with self._lock, self._remembering_failure():
            if self._gpu is None:
                self._gpu = self._new_graph() if self.hnsw else self._new_flat()
            total = self.storage.ntotal
            step = _DECODED_VALUES // self.storage.d if self._is_quantized else total
            for start in range(len(self._gpu), total, step):
                if self.hnsw:
                    self._gpu._ef_construction = max(self.hnsw.efConstruction, 1)
                self._gpu.add(self._rows(start, min(start + step, total)), progress=False)
            return self._gpu

    @contextmanager
    def _remembering_failure(self) -> Iterator[None]:
        """Rows that the GPU refuses, or has no room for, are not uploaded again at every call."""
        try:
            yield
        except failures() as error:
            self.forget()
            self._refusal = f"support for this index ({error})"
            raise

    def _rows(self, start: int, stop: int) -> NDArray[Any]:
        storage = self.storage
        if self._is_quantized:
            return np.asarray(storage.reconstruct_n(start, stop - start))
        codes = view(storage.xb) if self.is_binary else view(storage.codes).view(np.float32)
        return codes.reshape(storage.ntotal, -1)[start:stop]

    @property
    def _value_type(self) -> type[np.floating[Any]]:
        return _STORAGE[self.storage.sq.qtype] if self._is_quantized else np.float32

    def _new_flat(self) -> wk.FlatIndex:
        flat = wk.FlatIndex(self.native.d, self.metric, storage=None if self.is_binary else self._value_type)
        # Faiss has the rows already, so a second copy on the host would protect nothing.
        flat._contents.rows.keeps_host, flat._contents.rows.host = False, None
        return flat

    def _new_graph(self) -> wk.HNSWIndex:
        from ...hnsw.interchange.faiss_format import graph_of_rows

        if not (linked := self._linked_rows()):
            M = self.hnsw.nb_neighbors(1)
            return wk.HNSWIndex(self.native.d, self.metric, M=M, storage=self._value_type)
        foreign = graph_of_rows(self._rows(0, linked), self._value_type, self.metric, self.hnsw)
        graph = wk.HNSWIndex._of(foreign, None)
        graph._on_device()
        return graph
