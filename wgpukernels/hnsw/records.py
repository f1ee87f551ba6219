"""The nodes' vectors on the device: the host side of `wgsl/hnsw/lib/records.wgsl` and `fingerprint.wgsl`."""

from typing import NamedTuple

import numpy as np

from ..index.codecs.base import Codecs
from ..index.storage.stored import StoredRows
from ..index.storage.vectors import no_vectors
from ..inputs.chunk import Encoding
from ..metrics.spec import MetricSpec
from ..runtime.device import Device
from ..runtime.host import Array
from ..runtime.limits import ceil_div, round_up, split
from ..runtime.memory.storage import Pages
from ..runtime.memory.transfer import download_into
from ..runtime.shaders.bindings import named_pages
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch

_LOAD_WORDS = 4
_SECTOR_WORDS = 8
_ROWS_PER_GROUP = 32


class RecordLayout(NamedTuple):
    pages: Pages
    loads: int  # in a vector: each is 16 bytes, or four values if they take more
    stride: int  # in units of 16 bytes
    encoding: Encoding
    normalized: bool  # the record holds the vector's inverse norm, so the vector can be kept as it was added

    @classmethod
    def of(cls, rows: StoredRows, metric: MetricSpec) -> "RecordLayout":
        pages, encoding = Pages.of(rows.storage, rows.stride), rows.codec.encoding
        return cls(
            pages, _loads(encoding, rows.dim), rows.stride // _LOAD_WORDS, encoding, metric.by_direction
        )

    @property
    def load_quads(self) -> int:
        return self.encoding.load_quads

    @property
    def quads(self) -> int:
        return self.loads * self.load_quads


def _loads(encoding: Encoding, dim: int) -> int:
    return ceil_div(dim, _LOAD_WORDS * encoding.per_word)


def no_records(device: Device | None, dim: int, metric: MetricSpec, codecs: Codecs) -> StoredRows:
    """Give the records of a new, empty graph. They take no device memory yet."""

    def stride_of(encoding: Encoding) -> int:
        words = max(_LOAD_WORDS, encoding.load_words) * _loads(encoding, dim)
        words += encoding.trailer_words or _LOAD_WORDS * metric.by_direction
        # Padding to whole sectors would be a large share of a row with a byte a value or less.
        return words if encoding.bits <= 8 else round_up(words, min(words, _SECTOR_WORDS))

    return no_vectors(device, dim, metric, codecs, stride_of)


def fingerprint(rows: StoredRows, metric: MetricSpec, nodes: range) -> Array:
    """Complete the records of new nodes, and give each one an int64 that only equal vectors share."""
    batch, layout = Batch(rows.storage.device), RecordLayout.of(rows, metric)
    limits, stride = batch.device.limits, rows.stride
    one_page = layout._replace(pages=Pages(1, layout.pages.rows))
    fingerprints = np.empty(len(nodes), np.int64)
    for part in split(range(len(nodes)), limits.staging_words // 2):
        words = range(nodes[part.start] * stride, (nodes.start + part.stop) * stride)
        for relative_start, span in rows.storage.spans(words):
            count = span.words // stride
            found = batch.scratch(2 * count)
            batch.launch(
                kernel("hnsw/fingerprint", records=one_page),
                {
                    **named_pages("records", [span.buffer]),
                    **rows.codec.buffers(batch.device),
                    "fingerprints": found.buffer,
                },
                groups=ceil_div(count, _ROWS_PER_GROUP),
                group_terms=_ROWS_PER_GROUP * stride * VALUE_TERMS,
                params={"first": span.offset // stride, "rows": count},
            )
            download_into(batch, found, fingerprints[part.start + relative_start // stride :][:count])
    return fingerprints
