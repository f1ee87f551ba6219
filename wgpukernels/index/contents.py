"""What an index holds at one moment, and the metric that its storage gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_rows
from ..inputs.bits import checked_bit_rows
from ..inputs.float32_conversion import Shift
from ..metrics.resolution import estimated, for_packed_bits
from ..metrics.spec import MetricSpec
from ..metrics.wide import widened
from ..runtime.array import device_for
from ..runtime.host import Array
from .filters import Eligible
from .ids import IdTable
from .stored import StoredRows
from .vectors import uploaded_again


@dataclass(frozen=True)
class Contents:
    """An index at one moment. A change replaces it whole, so a search needs no lock."""

    rows: StoredRows
    table: IdTable
    shift: Shift | None

    @cached_property
    def _live_in_epoch(self) -> Callable[[int], Eligible]:
        """Its tables go up at their first use, and so again after the device has dropped some work."""
        rows, table = self.rows, self.table
        return lru_cache(1)(lambda _: Eligible(rows, table, None))

    @property
    def live(self) -> Eligible:
        return self._live_in_epoch(self.rows.storage.device.epoch)

    def eligible(self, allow: ArrayLike | None) -> Eligible:
        return self.live if allow is None else Eligible(self.rows, self.table, allow)

    def checked(self, name: str, value: ArrayLike) -> AnyArray:
        """Give one row or a matrix of them, as wide as the index's and on no other device."""
        read = checked_bit_rows if self.rows.codec.encoding.is_truth else real_rows
        array = read(name, value, self.rows.dim)
        device_for(array, default=self.rows.storage.device)
        return array

    @property
    def intact(self) -> bool:
        """Tell whether the device has all of it."""
        return not self.rows.storage.device.lost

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
