"""What an index holds at one moment, and the metric that its storage gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_rows
from ..inputs.bits import checked_bit_rows
from ..inputs.float32_conversion import Shift
from ..metrics.resolution import estimated, for_packed_bits
from ..metrics.spec import MetricSpec
from ..metrics.wide import widened
from ..runtime.array import device_for
from ..runtime.host import Array
from .ids import IdTable
from .stored import StoredRows
from .vectors import uploaded_again


@dataclass(frozen=True)
class Contents:
    """An index at one moment. A change replaces it whole, so a search needs no lock."""

    rows: StoredRows
    table: IdTable
    shift: Shift | None

    def checked(self, name: str, value: ArrayLike) -> AnyArray:
        """Give one row or a matrix of them, as wide as the index's and on no other device."""
        read = checked_bit_rows if self.rows.codec.encoding.is_truth else real_rows
        array = read(name, value, self.rows.dim)
        if not isinstance(array, np.ndarray):
            device_for(array, default=self.rows.storage.device)
        return array

    @property
    def intact(self) -> bool:
        """Tell whether the device has all of it."""
        return not self.rows.storage.device.lost

    @property
    def can_reclaim(self) -> bool:
        return self.intact

    def with_lookups_moved(self, move: Callable[[Array], Array]) -> Self:
        return replace(self, table=self.table.with_lookup_moved(move))

    def recovered(self) -> Self:
        """Upload the host's copy of what is not intact."""
        return replace(self, rows=uploaded_again(self.rows, self.table.ids))


def stored_metric(metric: MetricSpec, rows: StoredRows) -> MetricSpec:
    """Give the metric as it is computed on rows in this storage."""
    encoding = rows.codec.encoding
    if encoding.is_truth:
        return for_packed_bits(metric)
    if rows.codec.quantizes:
        return estimated(metric.exact, bounded=not rows.finer)  # refining must see the whole error
    wide = encoding.is_wide and metric.invariance == "translation" and not metric.is_wide
    return widened(metric, rows.dim) if wide else metric
