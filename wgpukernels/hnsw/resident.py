"""An HNSW graph on the device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..index.codecs import Codecs
from ..index.contents import Contents, stored_metric
from ..index.files import Saved
from ..index.ids import IdTable
from ..index.lookup import Lookup
from ..index.row_access import decoded_rows
from ..index.saved_rows import loaded
from ..index.shift import origin_of, restored, shift_of
from ..index.stored import StoredRows
from ..metrics.formula import Formula
from ..metrics.formulas import in_bytes
from ..metrics.spec import MetricSpec
from ..runtime.bindings import named_pages
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import Buffers
from .graph import Graph, Layers, row_norms
from .host_links import HostLinks
from .links import Links
from .records import RecordLayout, fingerprint, no_records

# Beside the pages of records and base links, a kernel binds the upper lists and two more.
_OTHER_BINDINGS = 3


def known_vectors(rows: StoredRows, metric: MetricSpec, layers: Layers) -> Lookup:
    """A duplicate is reached only through its original. Only pinned nodes are sure to be reached, so only
    they can be originals.
    """
    pinned = np.flatnonzero(layers.pinned())
    return Lookup().extended(fingerprint(rows, metric, range(rows.count))[pinned], pinned)[0]


@dataclass(frozen=True)
class ResidentGraph(Contents):
    metric: MetricSpec
    links: Links
    fingerprints: Lookup  # the last node with each vector
    has_duplicates: bool
    host_links: HostLinks | None = None
    links_stale: bool = False  # the device's lists hold an addition that was given up

    @classmethod
    def empty(
        cls, device: Device, dim: int, metric: MetricSpec, widths: tuple[int, int], codecs: Codecs
    ) -> "ResidentGraph":
        rows = no_records(device, dim, metric, codecs)
        return cls(
            rows, IdTable(), None, stored_metric(metric, rows), Links.empty(device, *widths), Lookup(), False
        )

    @classmethod
    def of(
        cls, device: Device, graph: Graph, metric: MetricSpec, saved: Saved | None = None
    ) -> "ResidentGraph":
        """Upload a graph that has been checked, with what else a file of ours holds."""
        nodes, dim, layers = len(graph.vectors), graph.dim, graph.layers
        empty = cls.empty(device, dim, metric, layers.widths, graph.codecs)
        empty.check_capacity(nodes)
        shift = shift_of(saved.array("shift", np.number, (dim,))) if saved else None
        next_id = saved.setting("next_id", int) if saved else 0
        rows = loaded(empty.rows, graph.vectors, graph.ids, saved)
        fingerprints = known_vectors(rows, empty.metric, layers)
        table, has_duplicates = IdTable.of(graph.ids, graph.live, next_id), layers.has_duplicates()
        return cls(
            rows, table, shift, empty.metric, Links.of(device, layers), fingerprints, has_duplicates
        ).backed_up()

    def backed_up(self, downloaded: Layers | None = None) -> Self:
        """Copy all the links to the host, if it keeps the rows."""
        kept = (
            HostLinks.of(self.device.limits, downloaded or self.links.download()) if self.rows.host else None
        )
        return replace(self, host_links=kept)

    @property
    def intact(self) -> bool:
        return super().intact and not self.links_stale

    @property
    def can_reclaim(self) -> bool:
        return self.intact and self.links.is_editable

    def with_lookups_moved(self, move: Callable[[Array], Array]) -> Self:
        return replace(super().with_lookups_moved(move), fingerprints=self.fingerprints.moved(move))

    def recovered(self) -> Self:
        graph = self
        if self.device.lost:
            graph = super().recovered()
            fingerprint(graph.rows, self.metric, range(graph.rows.count))
        return replace(graph, links=Links.of(graph.device, self.layers()), links_stale=False)

    def layers(self) -> Layers:
        return self.host_links.layers() if self.host_links else self.links.download()

    def emptied(self, device: Device | None = None) -> "ResidentGraph":
        widths = self.links.base_width, self.links.upper_width
        return self.empty(device or self.device, self.rows.dim, self.metric, widths, self.rows.codecs)

    @property
    def device(self) -> Device:
        return self.rows.storage.device

    @cached_property
    def records(self) -> RecordLayout:
        return RecordLayout.of(self.rows, self.metric)

    @cached_property
    def formula(self) -> Formula:
        """Of the kernels that keep a beam."""
        metric = self.metric
        if metric.index and metric.index.of_bits:
            return metric.index.of_bits._replace(form=metric.formula.form)
        return in_bytes(metric.formula) if metric.estimates else metric.search_formula

    @cached_property
    def record_buffers(self) -> Buffers:
        return named_pages("records", self.rows.storage.pages)

    def check_capacity(self, nodes: int) -> None:
        limits, records, lists = self.device.limits, self.records.pages.rows, self.links.layout.pages.rows
        pages = limits.storage_bindings - _OTHER_BINDINGS
        by_pages = max(min(some * records, (pages - some) * lists) for some in range(pages))
        capacity = min(by_pages, limits.page_words // 2)  # the ids take one binding
        if nodes > capacity:
            raise ValueError(
                f"the graph would have {nodes:,} nodes, and the bindings of {self.device.info.name} "
                f"hold {capacity:,} of this size, with removed ones that `compact` would free"
            )

    def exported(self) -> Graph:
        """Give the graph as other libraries hold it: float32, plain links, and unit rows for cosine."""
        vectors = decoded_rows(self.rows, np.arange(self.rows.count))
        if self.shift or vectors.dtype != np.float32:
            vectors = restored(vectors, origin_of(self.shift, self.rows.dim))
        if self.metric.exact.by_direction:
            norms = row_norms(vectors)[:, None]
            np.divide(vectors, norms, out=vectors, where=norms > 0)
        return Graph(vectors, self.table.ids, self.table.live, self.layers().without_flags(), self.rows.dim)
