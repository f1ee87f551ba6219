"""Tables with some floats for each row of a graph: the host side of `wgsl/manifold/lib/tables.wgsl`."""

import numpy as np

from ..runtime.host import Array
from ..runtime.limits import Limits, ceil_div
from ..runtime.memory.storage import Pages, Storage
from ..runtime.submit.launcher import Batch

_GRAPH_BINDINGS = 2


def most_rows(limits: Limits, width: int) -> int:
    """Give the rows that two tables can have, if one kernel is to bind both beside a band of the graph."""
    return limits.page_words // (4 * ceil_div(width, 4)) * ((limits.storage_bindings - _GRAPH_BINDINGS) // 2)


class Table:
    """`width` floats for each row, padded to whole quads. They are zero, but for any first `columns`."""

    def __init__(self, batch: Batch, rows: int, width: int, columns: Array | None = None) -> None:
        self._batch, self._shape, self.quads = batch, (rows, width), ceil_div(width, 4)
        words = 4 * self.quads
        self.storage = Storage(batch.device, rows * words, words, uploaded=columns is not None)
        self.pages = Pages.of(self.storage, words)
        if columns is None:
            for _, span in self.storage.spans(range(rows * words)):
                batch.clear(span)
        else:
            padding = (0, 0), (0, words - columns.shape[1])
            self.storage.fill(lambda some: np.pad(columns[some].astype(np.float32), padding), rows, words)

    def on_host(self) -> Array:
        self._batch.submit()
        padded = np.empty((self._shape[0], 4 * self.quads), np.float32)
        self.storage.read(0, padded.reshape(-1).view(np.uint32))
        return np.ascontiguousarray(padded[:, : self._shape[1]])
