"""Running every kernel that a search of an index may need, on a blank row, so that none compiles later."""

from dataclasses import replace
from itertools import product

import numpy as np

from ...inputs.chunk import Chunk
from ...inputs.rows import Rows, RowSource
from ...metrics.spec import MetricSpec
from ...neighbors.exact import ExactSearch
from ...neighbors.forest import Forest
from ...neighbors.int8_prefilter import int8_prefilter
from ...neighbors.plan import SCORE_EVERY_ROW, Pass, suits_trees
from ...neighbors.prefilter import float32_prefilters
from ...runtime.memory.storage import Storage, upload_table
from ...runtime.submit.combining import MOST_QUERIES
from ...runtime.submit.launcher import Batch
from ...selection.lists import Lists, Wanted, merge, select, select_entries
from ...selection.results import ResultBuffer
from ...tiles.packing import RIGHT
from ...tiles.streaming import Stream
from ..ids import bitsets
from ..storage.stored import StoredRows
from .candidates import score_candidates
from .finer_rows import CandidateScorer, FinerRows
from .picked_rows import PickedRows


def compile_exact_search(
    metric: MetricSpec, stored: StoredRows, samples: list[Rows], *, has_int8_copy: bool
) -> None:
    """`samples` has two queries in each encoding that they can come in."""
    device = stored.storage.device
    batch = Batch(device)
    records, ids = (Storage.of(device, np.zeros(words, np.uint32)) for words in (stored.stride, 2))
    blank = replace(stored, storage=records, count=1, ids=None if stored.finer else ids)
    chunks = [sample.stage(batch, range(sample.count)) for sample in samples]
    sources: list[RowSource] = [blank, PickedRows(blank, bitsets.packed(np.ones(1, bool)))]
    for rows in sources:
        _compile_passes(batch, metric, rows, chunks)
    stream = Stream(device.limits, batch.tuning, metric.search_formula, metric.params, stored.width)
    numbers, page = batch.scratch(2), blank.page_chunk(0, 1)
    score_candidates(
        batch, stream, stream.prepare_queries(batch, chunks[0]), page, numbers, Lists.empty(batch, 2, 1), 0
    )
    if has_int8_copy and (prefilter := int8_prefilter(batch.tuning, metric, stored.dim)):
        parts, step = (
            [(range(1), prefilter.pack(batch, page, RIGHT))],
            Pass(prefilter, prefilter.ranked_for(1)),
        )
        for queries, mask in product(
            _variants(batch, chunks), (None, upload_table(device, np.ones(1, np.uint32)))
        ):
            ExactSearch(batch, metric, blank).run_packed(step, parts, queries, Wanted(1), mask)
            batch.submit()
    if suits_trees(metric, batch.tuning, batch.tuning.tree_rows + 1, stored.width):
        for rows in sources:
            forest = Forest(device, batch.tuning, metric, rows)
            for queries in _variants(batch, chunks):
                forest.nearest(batch, queries, forest.untried(1, 1))
    _compile_selection(batch, ids)
    batch.finish()


def compile_refining(metric: MetricSpec, stored: StoredRows, sample: Rows) -> None:
    assert stored.finer
    batch, codec = Batch(stored.storage.device), stored.finer.codec
    finer = stored.finer.emptied().holding(
        codec.encode(np.zeros((1, stored.dim), np.float32)), batch.device.limits
    )
    blank, first = replace(stored, finer=finer), np.zeros(1, np.int64)
    CandidateScorer(batch, metric, blank, 1).start(sample, range(1), first[None])()
    _compile_passes(batch, metric, FinerRows(blank, first, first), [sample.stage(batch, range(1))])
    batch.finish()


def _compile_passes(batch: Batch, metric: MetricSpec, rows: RowSource, chunks: list[Chunk]) -> None:
    """Run each pass that a plan could choose. `rows` has one row."""
    tuning, chunk, search = batch.tuning, rows.stage(batch, range(1)), ExactSearch(batch, metric, rows)
    prefilters = [*float32_prefilters(tuning, metric, chunk.dim)]
    if tuning.int8_prefilter and (int8 := int8_prefilter(tuning, metric, chunk.dim)):
        prefilters.append(int8)
    for queries in _variants(batch, chunks):
        search.run(SCORE_EVERY_ROW, queries, Wanted(1))
        for prefilter in prefilters:
            if prefilter.tiling.fits(batch.device.limits, chunk.dim):
                parts = [(range(1), prefilter.pack(batch, chunk, RIGHT))]
                search.run_packed(Pass(prefilter, prefilter.ranked_for(1)), parts, queries, Wanted(1), None)
        batch.submit()


def _variants(batch: Batch, chunks: list[Chunk]) -> list[Chunk]:
    """Give one, a few and many queries, as they come and as picked for a further pass."""
    counts = 1, 2, min(batch.tuning.few_queries, MOST_QUERIES) + 1
    plain = [chunk._replace(rows=count, stride=0) for chunk in chunks for count in counts]
    return plain + [chunk.pick(batch, np.zeros(chunk.rows)) for chunk in plain]


def _compile_selection(batch: Batch, ids: Storage) -> None:
    for shape in batch.tuning.selection_shapes:
        wanted = Wanted(shape.largest_k)
        lists = select_entries(batch, select(batch, batch.scratch(wanted.k), 1, wanted), wanted)
    lists = merge(batch, lists, lists, 1)
    for places, named in product((None, np.zeros(1)), (None, ids)):
        ResultBuffer.empty(batch, 1, 1).fill(batch, lists, 1, places=places, ids=named)
