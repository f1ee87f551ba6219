"""What the runner needs from the code behind a pass."""

from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar, NamedTuple

from ...inputs.chunk import Chunk
from ...inputs.rows import Rows
from ...metrics.spec import MetricSpec
from ...runtime.host import Array
from ...runtime.submit.launcher import Batch
from ...selection.results import NOT_FINITE, ResultBuffer
from ..storage.stored import StoredRows
from .plan import Pass
from .requests import Options, Request


class Bundle(NamedTuple):
    """Requests that share one launch."""

    requests: list[Request]
    queries: int
    like: Rows  # queries in their encoding
    options: Options  # those with the largest k
    passes: Mapping[Options, Pass]  # for each request
    most_queries: int  # that any launch can take
    number: int  # of its group of requests, among those of one submission


class Launch(NamedTuple):
    """A pass that has been added to a batch. It will give each query a list of hits and a status."""

    queries: Chunk
    found: ResultBuffer
    # Is called once the results are read, with the number of queries and of unproven ones.
    end: Callable[[int, int], None] = lambda queries, unproven: None
    # For a search alone: calls its argument, which receives the results and gives the statuses, until they
    # are final. Gives them as the flags of selection/results.py.
    settle: Callable[[Callable[[], Array]], Array] = lambda receive: receive()
    # For a shared search: a query with this status or a higher one gets no answer.
    least_failure: int = NOT_FINITE


class Executor:
    """Launches the passes of one method, for one version of an index."""

    # Requests with different eligible rows can share a launch, whose statuses must then never be UNPROVEN.
    MIXES_FILTERS: ClassVar[bool] = False

    def __init__(self, metric: MetricSpec, stored: StoredRows) -> None:
        self._metric, self._stored = metric, stored

    def is_ready(self, step: Pass, queries: int, options: Options) -> bool:
        """Prepare whatever the pass keeps on the device, or decline it."""
        return True

    def alone(self, batch: Batch, step: Pass, queries: Rows, options: Options) -> Iterator[Launch]:
        """Launch one search, in as many runs of its queries as that takes."""
        raise NotImplementedError

    def together(self, batch: Batch, bundle: Bundle) -> Launch:
        """Launch the searches of several requests. The launch may have room for more queries."""
        raise NotImplementedError

    def warm_up(self, batch: Batch, step: Pass, blank: StoredRows, queries: list[Chunk]) -> None:
        """Run any kernels that EXACT does not, on one `blank` row and on each form that queries take."""
