"""An HNSW graph on the device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..index.codecs.base import Codecs
from ..index.contents import Contents
from ..index.files.saved_rows import loaded, saved_shift
from ..index.files.snapshots import Saved
from ..index.ids.lookup import Lookup
from ..index.ids.table import IdTable
from ..index.storage.rounding import for_export, unshifted
from ..index.storage.row_access import decoded_rows
from ..index.storage.stored import StoredRows
from ..index.storage.vectors import emptied
from ..inputs.float32_conversion import Shift
from ..metrics.formula import Formula
from ..metrics.formulas import in_bytes
from ..metrics.spec import MetricSpec
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.shaders.bindings import named_pages
from ..runtime.submit.launcher import Buffers
from .graph import Graph, Layers, row_norms
from .host_links import HostLinks
from .links import Links
from .records import RecordLayout, fingerprint, no_records

# Beside the pages of records and base links, a kernel binds the upper lists and two more.
_OTHER_BINDINGS = 3


def known_vectors(
    rows: StoredRows, metric: MetricSpec, layers: Layers, earlier: Lookup | None = None
) -> Lookup:
    """Complete every record, and give the table that finds an earlier node with a new row's vector.

    It has the nodes of any `earlier` table, or else the pinned ones: a duplicate is reached only through its
    original, and only pinned nodes are sure to be reached.
    """
    found, pinned = fingerprint(rows, metric, range(rows.count)), np.flatnonzero(layers.pinned())
    return earlier.rekeyed(found) if earlier else Lookup().extended(found[pinned], pinned)[0]


@dataclass(frozen=True)
class ResidentGraph(Contents):
    WALKS = True

    links: Links
    # The last node with each vector. A loaded graph has none until its first upload.
    fingerprints: Lookup | None
    has_duplicates: bool
    host_links: HostLinks | None = None

    @classmethod
    def empty(
        cls, device: Device, dim: int, metric: MetricSpec, widths: tuple[int, int], codecs: Codecs
    ) -> "ResidentGraph":
        rows = emptied(no_records(device, dim, metric, codecs))
        return cls(rows, IdTable(), None, metric, Links.empty(device, *widths), Lookup(), False)

    @classmethod
    def on_host(cls, graph: Graph, metric: MetricSpec, saved: Saved | None = None) -> "ResidentGraph":
        """Check a graph and keep it on the host, opening no device. `saved` is its file, if that is ours."""
        dim, layers = graph.dim, graph.layers
        next_id = saved.setting("next_id", int) if saved else 0
        shift = saved_shift(saved, dim, metric) if saved else None
        rows = loaded(no_records(None, dim, metric, graph.codecs), graph.vectors, saved)
        graph._replace(codecs=rows.codecs).check(metric, imported=not saved)
        table, has_duplicates = IdTable.of(graph.ids, graph.live, next_id), layers.has_duplicates()
        return cls(
            rows, table, shift, metric, Links.absent(layers), None, has_duplicates, HostLinks.copying(layers)
        )

    def backed_up(self, downloaded: Layers | None = None) -> Self:
        """Copy all the links to the host, if it keeps the rows."""
        if not self.rows.host:
            return replace(self, host_links=None)
        return replace(self, host_links=HostLinks.of(self.device.limits, downloaded or self.links.download()))

    @property
    def intact(self) -> bool:
        return super().intact and self.links.base.is_intact

    @property
    def can_reclaim(self) -> bool:
        return self.links.is_editable

    def with_lookups_moved(self, move: Callable[[Array], Array]) -> Self:
        fingerprints = self.fingerprints and self.fingerprints.moved(move)
        return replace(super().with_lookups_moved(move), fingerprints=fingerprints)

    def with_recoded(self, rows: StoredRows, shift: Shift | None) -> Self:
        """Give the graph with other records. Its links are new, so a failed addition spares these."""
        return replace(self, rows=rows, shift=shift)._linked(self.layers())

    def offloaded(self) -> Self:
        host_links = self.host_links or HostLinks(self.links.download())
        return replace(super().offloaded(), links=self.links.released(), host_links=host_links)

    def recovered(self) -> Self:
        return self if self.intact else super().recovered()._linked(self.layers())

    def _linked(self, layers: Layers) -> Self:
        """Upload the links of a graph whose records are on the device, and complete those records."""
        graph = replace(self, links=Links.empty(self.device, *layers.widths))
        graph.check_capacity(self.rows.count)
        fingerprints = known_vectors(self.rows, self.metric, layers, self.fingerprints)
        graph = replace(graph, links=Links.of(self.device, layers), fingerprints=fingerprints)
        # The first upload tidies the lists, so only then must the host copy them back.
        return graph if self.fingerprints and self.rows.host else graph.backed_up()

    def layers(self) -> Layers:
        return self.host_links.layers() if self.host_links else self.links.download()

    def emptied(self, device: Device | None = None) -> "ResidentGraph":
        widths = self.links.base_width, self.links.upper_width
        return self.empty(device or self.device, self.rows.dim, self.named_metric, widths, self.rows.codecs)

    @property
    def device(self) -> Device:
        return self.rows.storage.device

    @cached_property
    def records(self) -> RecordLayout:
        return RecordLayout.of(self.rows, self.metric)

    @cached_property
    def formula(self) -> Formula:
        """The distance as the walk and the build compute it."""
        metric = self.metric
        if metric.index and metric.index.of_bits:
            return metric.index.of_bits._replace(form=metric.formula.form)
        return in_bytes(metric.formula) if metric.estimates else metric.search_formula

    @property
    def record_buffers(self) -> Buffers:
        return named_pages("records", self.rows.storage.pages) | self.rows.codec.buffers(self.device)

    @cached_property
    def capacity(self) -> int:
        limits, records, lists = self.device.limits, self.records.pages.rows, self.links.layout.pages.rows
        pages = limits.storage_bindings - _OTHER_BINDINGS - self.records.encoding.has_state
        by_pages = max(min(some * records, (pages - some) * lists) for some in range(pages))
        return min(by_pages, limits.page_words // 2)  # the ids take one binding

    def check_capacity(self, rows: int) -> None:
        if rows > self.capacity:
            raise ValueError(
                f"the graph would have {rows:,} nodes, and the bindings of {self.device.info.name} "
                f"hold {self.capacity:,} of this size"
            )

    def exported(self) -> Graph:
        """Give the graph as other libraries hold it: float32, plain links, and unit rows for cosine."""
        vectors = decoded_rows(self.rows, np.arange(self.rows.count))
        if self.shift or vectors.dtype != np.float32:
            vectors = for_export(unshifted(vectors, self.shift))
        if self.metric.exact.by_direction:
            norms = row_norms(vectors)[:, None]
            np.divide(vectors, norms, out=vectors, where=norms > 0)
        return Graph(vectors, self.table.ids, self.table.live, self.layers().without_flags(), self.rows.dim)
