"""An HNSW graph on the device.

Every table is indexed by node or appended to, so adding nodes moves nothing that is there:

    records       a fixed-size record a node: its vector, then its base links, each padded to 16 bytes.
                  A page holds a fixed number of whole records, and the walk binds every page.
    upper_starts  each node's first row in `upper_links`
    upper_links   a fixed-width list for each node and upper layer
    ids           the user's int64 id of each node
    live          a bit a node, clear where it is deleted
"""

import numpy as np

from ..distance.packing import MAX_DIM
from ..neighbors.filters import Eligible
from ..neighbors.stored import StoredRows
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import WORD, ceil_div, round_up
from ..runtime.storage import Storage, upload_table
from .graph import NO_LINK, Graph, distinct_links, row_norms, upper_starts

# The walk also binds the queries, the two upper tables and the saved states.
_OTHER_BINDINGS = 4
# Records start on a 32-byte memory sector.
_RECORD_ALIGNMENT_WORDS = 8
# Dividing by the norm gets this close to 1, so a graph that is saved and loaded is not scaled again.
_UNIT_ROUNDING = 2.0**-22


class ResidentGraph:
    def __init__(self, device: Device, graph: Graph, metric: str) -> None:
        self.device = device
        self.metric = metric
        self.nodes, self.dim = graph.vectors.shape
        self.base_width = graph.base_links.shape[1]
        self.upper_width = graph.upper_links.shape[1]
        self.quads = ceil_div(self.dim, 4)
        self.record_words = round_up(4 * self.quads + self.base_width, _RECORD_ALIGNMENT_WORDS)
        self.page_nodes = device.limits.page_words // self.record_words
        self._check_capacity(graph)
        self.entry = graph.entry
        self.top_level = int(graph.levels.max(initial=0))
        self.host_ids, self._levels = graph.ids, graph.levels.astype(np.int64)

        self.records = Storage(device, self.nodes * self.record_words, self.record_words)
        self.records.fill(lambda nodes: self._records(graph, nodes), self.nodes, self.record_words)
        self.upper_starts = upload_table(device, upper_starts(graph.levels).astype(np.uint32))
        self.upper_links = Storage.of(device, distinct_links(graph.upper_links))
        self.ids = Storage.of(device, graph.ids)
        self.live = Eligible.of(device, graph.live)

    @property
    def nbytes(self) -> int:
        tables = sum(table.allocation.size for table in (self.upper_starts, self.live.bits))
        return tables + self.records.nbytes + self.upper_links.nbytes + self.ids.nbytes

    def rows(self, eligible: Eligible) -> StoredRows:
        """Give the vectors of the eligible nodes, for exact search."""
        every = StoredRows(self.records, self.record_words, self.dim, self.nodes, self.ids)
        return every.only(eligible.mask, self.host_ids)

    def download(self) -> Graph:
        records = np.empty((self.nodes, self.record_words), np.uint32)
        upper_links = np.empty((self._levels.sum(), self.upper_width), np.uint32)
        self.records.read(0, records.reshape(-1))
        self.upper_links.read(0, upper_links.reshape(-1))
        return Graph(
            vectors=records.view(np.float32)[:, : self.dim],
            ids=self.host_ids,
            live=self.live.mask,
            levels=self._levels,
            base_links=records[:, 4 * self.quads :][:, : self.base_width],
            upper_links=upper_links,
            entry=self.entry,
        )

    def _check_capacity(self, graph: Graph) -> None:
        limits = self.device.limits
        if not 0 < self.dim <= MAX_DIM:
            raise ValueError(f"vectors must have 1 to {MAX_DIM:,} values, got {self.dim:,}")
        by_records = self.page_nodes * (limits.storage_bindings - _OTHER_BINDINGS)
        by_ids = limits.page_words * WORD // graph.ids.itemsize
        by_upper = (
            limits.page_words * self.nodes // graph.upper_links.size if graph.upper_links.size else by_ids
        )
        capacity = min(by_records, by_ids, by_upper)
        if self.nodes > capacity:
            raise ValueError(
                f"the graph has {self.nodes:,} nodes, and the bindings of {self.device.info.name} "
                f"hold {capacity:,} of this size"
            )

    def _records(self, graph: Graph, nodes: slice) -> Array:
        vectors = graph.vectors[nodes]
        if self.metric == "cosine":  # nearly unit already, but not always within the error bound
            norms = row_norms(vectors)
            off = (norms > 0) & (np.abs(norms - 1) > _UNIT_ROUNDING)
            vectors = vectors / np.where(off, norms, 1).astype(np.float32)[:, None]
        records = np.zeros((len(vectors), self.record_words), np.uint32)
        records.view(np.float32)[:, : self.dim] = vectors
        records[:, 4 * self.quads :] = NO_LINK
        records[:, 4 * self.quads :][:, : self.base_width] = distinct_links(graph.base_links[nodes])
        return records
