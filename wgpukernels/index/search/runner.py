"""Finding an index's nearest rows as it stores them: a few queries together with others, or a batch alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...neighbors.nearest import nearest
from ...neighbors.results import Neighbors
from ...runtime.flags import flag
from ...runtime.submit.combining import Download
from ...runtime.submit.launcher import Batch
from ..storage.stored import StoredRows
from .int8_copy import Int8Copy
from .requests import Request, Terms, most_together
from .scans import Scans
from .warming import compile_exact_search


class Finder:
    """By exact search, for one version of an index."""

    def __init__(self, metric: MetricSpec, stored: StoredRows, int8_copy: Int8Copy | None) -> None:
        self.metric, self.stored, self.int8_copy = metric, stored, int8_copy
        self._scans = Scans(metric, stored, int8_copy)

    @cached_property
    def _most_together(self) -> int:
        """It is 0 if a scan for one query is long enough to need a progress bar."""
        stored = self.stored
        is_long = stored.count * stored.stride > stored.storage.device.limits.block_terms
        return 0 if is_long else most_together(stored)

    def is_small(self, queries: int, terms: Terms) -> bool:
        """Tell whether a call can be a `Request`."""
        return self._fits(queries, terms) and queries <= max(self.stored.storage.device.tuning.few_queries, 1)

    def _fits(self, queries: int, terms: Terms) -> bool:
        has_room = (
            0 < queries <= self._most_together and terms.k <= self.stored.storage.device.tuning.recorded_k
        )
        return has_room and terms.eligible.total > 0

    def start(self, batch: Batch, requests: list[Request]) -> Iterable[Download]:
        return self._scans.start(batch, requests)

    def find(self, queries: Rows, terms: Terms, *, resident: bool, progress: bool | None) -> Neighbors:
        k, eligible = terms.k, terms.eligible
        is_quiet = not flag("progress", progress) and self._fits(queries.count, terms)
        if is_quiet and (found := self._scans.nearest(queries, k, eligible, resident=resident)):
            return found
        batch = Batch(self.stored.storage.device)
        rows, forest = eligible.rows(), eligible.forest(self.metric)
        return nearest(
            batch, self.metric, queries, rows, k, resident=resident, progress=progress, forest=forest
        )

    @contextmanager
    def naming_bad_queries(self, all_queries: Callable[[], Rows]) -> Iterator[None]:
        """An error about some of a call's queries would give a row's number among those."""
        try:
            yield
        except ValueError:
            self._refuse_bad_values(all_queries())
            raise

    def _refuse_bad_values(self, queries: Rows) -> None:
        queries.refuse_bad_values()

    def warm_up(self, samples: list[Rows]) -> None:
        """Compile whatever a search may run, for queries that are encoded as any of these."""
        compile_exact_search(self.metric, self.stored, samples, has_int8_copy=bool(self.int8_copy))
