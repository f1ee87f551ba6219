"""What a reduction over pairs is asked to do, and reading its operands."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...inputs.arrays import check_width, real_matrices
from ...inputs.bits import packed_bits
from ...inputs.rows import Rows
from ...inputs.sparse import is_sparse
from ...metrics.resolution import operand_rows, resolve_metric, sparse_metric
from ...metrics.spec import MetricSpec
from ...runtime.device import Device
from ...runtime.limits import split
from ...runtime.submit.launcher import Batch
from ...sparse.rows import SparseRows, sparse_operands
from ...tiles.grouping import Grouping
from .groups import Groups, Runs
from .table import Reduction, Term
from .tracks import Tracks

Operands = tuple[Rows, Rows] | tuple[SparseRows, SparseRows]


class Job(NamedTuple):
    """One call's work, on its left and right operands. `advance` is told of the pairs done."""

    batch: Batch
    metric: MetricSpec
    operands: Operands
    groups: Groups
    reduction: Reduction
    term: Term
    advance: Callable[[int], object]

    @property
    def most_rows(self) -> int:
        """The rows of the left operand whose totals can be found at once."""
        limits, left = self.batch.device.limits, self.operands[0]
        most = max(limits.chunk_words // (self.reduction.words * max(self.groups.count, 1)), 1)
        return min(most, left.partition(limits).longest) if isinstance(left, Rows) else most

    def parts(self) -> list[range]:
        """Cut the left operand's rows into runs of `most_rows`."""
        return split(range(self.operands[0].count), self.most_rows)

    def tracks(self, columns: range, runs: Runs, grouping: Grouping, most_cells: int) -> Tracks:
        values = self.term.values.stage(self.batch, columns) if self.term.values else None
        return Tracks(self.batch, runs, grouping, most_cells, values)


def read_operands(
    device: Device, metric: object, options: dict[str, Any], packed: bool | int, **inputs: Any
) -> tuple[MetricSpec, Operands]:
    """Check a left and a right operand as `cdist` does. If there is one input, it is both."""
    if any(map(is_sparse, inputs.values())):
        spec = sparse_metric(metric, options, packed)
        sparse = sparse_operands(spec, device, inputs)
        return spec, (sparse[0], sparse[-1])
    arrays = real_matrices(**inputs)
    check_width(device, **arrays)
    bits = packed_bits(packed, arrays, device.max_dim)
    spec = resolve_metric(metric, options, list(arrays.values()), bits)
    dense = operand_rows(spec, device, bits, **arrays)
    return spec, (dense[0], dense[-1])
