"""Searching an index for one query at a time, where planning would take as long as reading the rows."""

from ..inputs.rows import Chunk, Rows, refuse_non_finite
from ..metrics.table import Metric
from ..neighbors.exact import ExactSearch
from ..neighbors.nearest import SIZE_ADVICE, is_brief
from ..neighbors.results import Neighbors
from ..runtime.launcher import Batch, Recording
from ..selection.lists import Wanted
from ..selection.results import NOT_FINITE, Parcel, Results
from .stored import StoredRows

# A recording keeps its working memory: a score for each row, and lists that grow with k.
_LARGEST_K = 512


class SingleSearch:
    """The commands of one search, recorded once. One thread at a time may run them."""

    def __init__(self, metric: Metric, rows: StoredRows, k: int) -> None:
        self.k = k
        self._recording = recording = Recording(rows.storage.device)
        self._query = recording.scratch(rows.dim)
        chunk = Chunk(self._query.buffer, 0, rows.dim, 1, rows.dim)
        lists = ExactSearch(recording, metric, 0.0, rows, lambda _: None).select(chunk, Wanted(k), None)
        self._parcel = Parcel.empty(recording, k, 1)
        self._parcel.fill(recording, lists, k, ids=rows.ids)

    @staticmethod
    def suits(queries: Rows, rows: StoredRows, k: int) -> bool:
        brief = is_brief(rows.storage.device.limits, rows.count, rows.dim)
        return queries.count == 1 and not queries.resident and k <= _LARGEST_K and rows.count > 0 and brief

    def run(self, query: Rows, *, resident: bool) -> Neighbors:
        batch = Batch(self._recording.device)
        query.upload(batch, range(1), self._query)
        self._recording.replay(batch)
        results = Results(batch, (*query.array.shape[:-1], self.k), resident=resident, advice=SIZE_ADVICE)
        if results.receive(self._parcel, 0, 1)[0] >= NOT_FINITE:
            refuse_non_finite(query.name, query.array)
        return Neighbors(results.values, results.ids)
