"""Running the kernels of exact search on a blank row, so that no later search has to compile one."""

from dataclasses import replace
from itertools import product

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Rows, RowSource
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.forest import Forest
from ...neighbors.plan import Job, every_exact_pass
from ...runtime.memory.storage import Storage
from ...runtime.submit.combining import MOST_QUERIES
from ...runtime.submit.launcher import Batch
from ...selection.lists import Wanted, merge, select, select_entries
from ...selection.results import ResultBuffer
from ...tiles.packing import RIGHT
from ..ids import bitsets
from ..storage.stored import StoredRows
from .picked_rows import PickedRows


def blank_rows(stored: StoredRows) -> StoredRows:
    """Give one row of zeros, stored as these are."""
    device = stored.storage.device
    records, ids = (Storage.of(device, np.zeros(words, np.uint32)) for words in (stored.stride, 2))
    return replace(stored, storage=records, count=1, ids=stored.ids and ids)


def query_forms(batch: Batch, samples: list[Rows]) -> list[Chunk]:
    """Give one, a few and many queries like each sample: as they come, and as picked for a later pass."""
    counts = 1, 2, min(batch.tuning.few_queries, MOST_QUERIES) + 1
    chunks = [sample.stage(batch, range(1)) for sample in samples]
    plain = [chunk._replace(rows=count, stride=0) for chunk in chunks for count in counts]
    return plain + [chunk.pick(batch, np.zeros(chunk.rows)) for chunk in plain]


def compile_exact_search(batch: Batch, metric: MetricSpec, blank: StoredRows, queries: list[Chunk]) -> None:
    """Compile for all of an index's rows and for a filter's, and for any k."""
    for rows in (blank, PickedRows(blank, bitsets.packed(np.ones(1, bool)))):
        compile_passes(batch, metric, rows, queries)
    for shape in batch.tuning.selection_shapes:
        wanted = Wanted(shape.largest_k)
        lists = select_entries(batch, select(batch, batch.scratch(wanted.k), 1, wanted), wanted)
    lists = merge(batch, lists, lists, 1)
    for places, ids in product((None, np.zeros(1)), (None, Storage.of(batch.device, np.zeros(1, np.int64)))):
        ResultBuffer.empty(batch, 1, 1).fill(batch, lists, 1, places=places, ids=ids)


def compile_passes(batch: Batch, metric: MetricSpec, rows: RowSource, queries: list[Chunk]) -> None:
    """Run each pass that the planner of exact search may choose. `rows` has one row."""
    limits, search = batch.device.limits, ExactSearch(batch, metric, rows)
    for step, some in product(
        every_exact_pass(Job(metric, rows.partition(limits), limits, batch.tuning)), queries
    ):
        if step.pruned:
            forest = Forest(batch.device, batch.tuning, metric, rows)
            forest.nearest(batch, some, forest.untried(1, 1))
        elif step.prefilter:
            parts = [(range(1), step.prefilter.pack(batch, rows.stage(batch, range(1)), RIGHT))]
            search.run_packed(step, parts, some, Wanted(1), None)
        else:
            search.run(step, some, Wanted(1))
        batch.submit()
