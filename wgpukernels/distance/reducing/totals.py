"""Finding some rows' totals, and turning those into results.

Dense rows go through the tile loop, which reduces distances as it computes them. Sparse rows, and the rare
ones that need a formula's rescue, go through `cdist`'s own kernels a block at a time. `tracks.py` says how
both arrange the columns.
"""

from functools import partial

from ...inputs.rows import Rows
from ...runtime.host import Array
from ...runtime.limits import ceil_div, split
from ...runtime.memory.buffers import Buffer
from ...runtime.memory.transfer import upload_numbers
from ...runtime.shaders.templates import kernel
from ...runtime.submit.launcher import VALUE_TERMS
from ...sparse.pairs import SparsePairs
from ...sparse.rows import SparseRows
from ...tiles.all_pairs import AllPairs
from ...tiles.destination import Destination
from ...tiles.layout import Block, Dense, Placement
from .by_blocks import ReducedBlocks
from .by_tiles import ReducedTiles
from .job import Job
from .tracks import Totals


def reduce_rows(
    job: Job, rows: range, destination: Destination, block: Block, row_starts: Array | None = None
) -> None:
    """Reduce these rows of the left operand, and write the results to a block with a column for each group.

    With `row_starts`, a row of the block adds up the results for the rows from one of those to the next.
    """
    batch, left, right = job.batch, job.operands[0].only(rows), job.operands[1]
    batch.clear(span := batch.scratch(len(rows) * job.groups.count * job.reduction.words))
    totals, layout = Totals(span.buffer, job.reduction, len(rows)), Dense(len(rows), right.count)
    write = partial(_write_results, job, totals, destination, block, row_starts)
    blocks = ReducedBlocks(job, totals, rows.start)
    if rows and right.count and isinstance(left, Rows) and isinstance(right, Rows):
        if (tiles := ReducedTiles(job, left, right, totals, rows.start)).fits:
            tiles.run()
            write()  # now, since `needs_rescue` waits for the device, and is seldom true
            if not tiles.needs_rescue():
                return
            destination.finish()
            batch.clear(span)
            job.advance(-len(rows) * right.count)
        AllPairs(batch, job.metric, left, right, layout).run(blocks, False)
    elif rows and right.count and isinstance(left, SparseRows) and isinstance(right, SparseRows):
        SparsePairs(batch, job.metric, left, right, search=False).run(layout, blocks, False)
    write()


def _write_results(
    job: Job, totals: Totals, destination: Destination, block: Block, row_starts: Array | None
) -> None:
    batch, threads = job.batch, job.batch.tuning.elementwise_threads
    tables = {"sizes": job.groups.sizes if totals.reduction.averages else None, "row_starts": row_starts}
    buffers = {name: upload_numbers(batch, table) for name, table in tables.items() if table is not None}

    def conclude(part: Block, output: Buffer, placement: Placement) -> None:
        batch.launch(
            kernel(
                "distance/reducing/conclude",
                reduction=totals.reduction,
                adds_rows=row_starts is not None,
                threads=threads,
            ),
            {**buffers, "totals": totals.buffer, "output": output},
            groups=ceil_div((placement.end_row - placement.first_row) * placement.columns, threads),
            group_terms=threads * ceil_div(totals.rows, len(block.rows)) * VALUE_TERMS,
            params={
                **placement.params,
                "total_rows": totals.rows,
                "top": part.rows.start - block.rows.start,
                "first_label": part.columns.start - block.columns.start,
            },
        )

    for columns in split(block.columns, destination.block_items):
        for rows in split(block.rows, destination.block_items // len(columns)):
            destination.write(Block(rows, columns), partial(conclude, Block(rows, columns)))
