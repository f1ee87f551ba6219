"""Searching an index for one query at a time, where planning would take as long as reading the rows."""

from ..inputs.rows import Rows
from ..metrics.spec import MetricSpec
from ..neighbors.exact import ExactSearch
from ..neighbors.nearest import SIZE_ADVICE, is_brief
from ..neighbors.plan import SCORE_EVERY_ROW
from ..neighbors.results import Neighbors
from ..runtime.launcher import Batch, Recording
from ..runtime.limits import ceil_div
from ..selection.lists import Wanted
from ..selection.results import NOT_FINITE, ResultBuffer, Results
from .stored import StoredRows


class RecordedSearch:
    """The commands of one search, with its working memory: a score for each row, and its lists."""

    def __init__(self, metric: MetricSpec, rows: StoredRows, query: Rows, k: int) -> None:
        self.k = k
        self._recording = recording = Recording(rows.storage.device)
        self._query = recording.scratch(query.stride)
        chunk = query.chunk_in(recording, self._query, 1)
        lists = ExactSearch(recording, metric, rows).run(SCORE_EVERY_ROW, chunk, Wanted(k))
        self._buffer = ResultBuffer.empty(recording, k, 1)
        self._buffer.fill(recording, lists, k, ids=rows.ids)

    @staticmethod
    def suits(metric: MetricSpec, queries: Rows, rows: StoredRows, k: int) -> bool:
        device, terms = rows.storage.device, ceil_div(rows.width, metric.formula.form.per_word)
        brief = rows.count > 0 and is_brief(device.limits, rows.count, terms)
        return queries.count == 1 and not queries.resident and k <= device.tuning.recorded_k and brief

    def run(self, query: Rows, *, resident: bool) -> Neighbors:
        batch = Batch(self._recording.device)
        query.upload(batch, range(1), self._query)
        self._recording.append_to(batch)
        results = Results(batch, (*query.array.shape[:-1], self.k), resident=resident, advice=SIZE_ADVICE)
        if results.receive(self._buffer, 0, 1)[0] >= NOT_FINITE:
            query.refuse_bad_values()
        return Neighbors(results.values, results.ids)
