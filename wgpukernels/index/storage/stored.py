"""An index's rows: where they lie on the device, and their copies on the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...inputs.chunk import Chunk, Encoding
from ...inputs.rows import Partition
from ...runtime.host import Array
from ...runtime.limits import Limits
from ...runtime.memory.buffers import Span
from ...runtime.memory.storage import Storage
from ...runtime.submit.launcher import Batch
from ..codecs.base import Codec, Codecs
from .host_rows import HostRows


@dataclass
class StoredRows:
    """A `RowSource` of fixed-size records that each start with a vector."""

    storage: Storage
    stride: int
    dim: int
    count: int
    ids: Storage | None
    codec: Codec
    stride_of: Callable[[Encoding], int]  # gives the stride in any codec
    is_named: bool  # see `Codecs`
    keeps_host: bool  # the host keeps its copy even while the device has the rows
    host: HostRows | None = None  # a copy of every record's vector, also where there are `picks`
    finer: HostRows | None = None  # another, in a finer type, for `refine`
    room: int = 0  # the further rows to leave room for, at the next upload from the host
    picks: Array | None = None  # ascending record numbers, if only some take part

    @property
    def nbytes(self) -> int:
        return self.storage.nbytes + (self.ids.nbytes if self.ids else 0)

    @property
    def codecs(self) -> Codecs:
        return Codecs(self.codec, self.finer.codec if self.finer else None, self.is_named)

    @property
    def width(self) -> int:
        """The values that kernels read of a row."""
        return self.codec.encoding.width(self.dim)

    def finest(self) -> "StoredRows":
        """Give the rows with any finer copy in their place, for reading on the host."""
        if not self.finer:
            return self
        return replace(self, codec=self.finer.codec, host=self.finer)

    def only(self, numbers: Array) -> "StoredRows":
        """Keep the records with these ascending numbers, for copying them."""
        return replace(self, count=len(numbers), picks=numbers, ids=None)

    def page_rows(self) -> list[range]:
        """Give the records of each page that has any."""
        rows, most = range(self.count), self._page_rows
        return [rows[start : start + most] for start in rows[::most]]

    def page_chunk(self, page: int, rows: int, picks: Span | None = None) -> Chunk:
        buffer, encoding = self.storage.pages[page], self.codec.encoding
        state = self.codec.buffers(self.storage.device).get("column_state")
        return Chunk(
            buffer,
            0,
            self.stride,
            rows,
            self.width,
            encoding,
            zero_padded=True,
            picks=picks,
            column_state=state,
        )

    @property
    def _page_rows(self) -> int:
        return self.storage.page_words // self.stride

    def partition(self, limits: Limits) -> Partition:
        starts = [page * self._page_rows for page in range(len(self.storage.pages) + 1)]
        bounds = starts if self.picks is None else np.searchsorted(self.picks, starts).tolist()
        return Partition(self.width, [min(bound, self.count) for bound in bounds], self.count, True)

    def stage(self, batch: Batch, rows: range) -> Chunk:
        if self.picks is None:
            page, first = divmod(rows.start, self._page_rows)
            return self.page_chunk(page, first + len(rows)).part(range(first, first + len(rows)))
        pages, places = np.divmod(self.picks[rows.start : rows.stop], self._page_rows)
        return self.page_chunk(pages[0], len(rows)).pick(batch, places)
