"""The nodes' vectors on the device: the host side of `wgsl/lib/records.wgsl` and `wgsl/describe.wgsl`."""

from typing import NamedTuple

import numpy as np

from ..index.stored import StoredRows
from ..index.vectors import no_vectors
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.launcher import Batch
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.shaders import kernel
from ..runtime.storage import Storage
from ..runtime.transfer import download_into
from ..tiles.packing import MAX_DIM

_LOAD_WORDS = 4
_SECTOR_WORDS = 8
_ROWS_PER_GROUP = 32


class Pages(NamedTuple):
    """A table with a row for each node, as `wgsl/lib/pages.wgsl` binds it."""

    total: int
    rows: int  # in each

    @classmethod
    def of(cls, storage: Storage, row_words: int) -> "Pages":
        return cls(len(storage.pages), storage.page_words // row_words)


class RecordLayout(NamedTuple):
    pages: Pages
    loads: int  # of 16 bytes, in a vector
    stride: int  # in loads too
    half: bool
    scaled: bool  # the vector is followed by its inverse norm, so that it can be kept as it was added

    @classmethod
    def of(cls, rows: StoredRows, metric: str) -> "RecordLayout":
        pages, loads = Pages.of(rows.storage, rows.stride), _loads(rows.dim, rows.half)
        return cls(pages, loads, rows.stride // _LOAD_WORDS, rows.half, metric == "cosine")

    @property
    def load_quads(self) -> int:
        return 2 if self.half else 1

    @property
    def quads(self) -> int:
        return self.loads * self.load_quads


def _loads(dim: int, half: bool) -> int:
    return ceil_div(dim, 8 if half else 4)


def no_records(device: Device, dim: int, metric: str, *, half: bool) -> StoredRows:
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"vectors must have 1 to {MAX_DIM:,} values, got {dim:,}")
    words = _LOAD_WORDS * (_loads(dim, half) + (metric == "cosine"))
    return no_vectors(device, dim, round_up(words, min(words, _SECTOR_WORDS)), half=half)


def describe(rows: StoredRows, metric: str, nodes: range) -> Array:
    """Complete the records of new nodes, and give each one an int64 that only equal vectors share."""
    batch, layout = Batch(rows.storage.device), RecordLayout.of(rows, metric)
    limits, stride = batch.device.limits, rows.stride
    one_page = layout._replace(pages=Pages(1, layout.pages.rows))
    fingerprints = np.empty(len(nodes), np.int64)
    for part in split(range(len(nodes)), limits.staging_words // 2):
        words = range(nodes[part.start] * stride, (nodes.start + part.stop) * stride)
        for distance, span in rows.storage.spans(words):
            count = span.words // stride
            found = batch.scratch(2 * count)
            batch.launch(
                kernel("describe", records=one_page),
                reads=[],
                writes=[span.buffer, found.buffer],
                groups=ceil_div(count, _ROWS_PER_GROUP),
                params={"first": span.offset // stride, "rows": count},
            )
            download_into(batch, found, fingerprints[part.start + distance // stride :][:count])
    return fingerprints
