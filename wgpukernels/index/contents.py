"""What an index holds at one moment, and the metric that its storage gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.arrays import AnyArray, real_array
from ..inputs.chunk import FLOAT32
from ..inputs.float32_conversion import Shift
from ..metrics.spec import MetricSpec
from ..runtime.array import device_for
from ..runtime.host import Array
from ..selection.lists import MAX_ITEMS
from .ids.table import IdTable
from .storage.rounding import float32_blurs
from .storage.row_access import decoded_rows
from .storage.stored import StoredRows
from .storage.vectors import offloaded, uploaded


@dataclass(frozen=True)
class Contents:
    """An index at one moment. A change replaces it whole, so a search needs no lock."""

    WALKS: ClassVar[bool] = False  # whether it is a graph, whose search cannot rescale huge or tiny values

    rows: StoredRows
    table: IdTable
    shift: Shift | None
    named_metric: MetricSpec  # as the user named it
    wide_queries: bool = field(default=False, kw_only=True)  # searches take float64 queries unrounded

    @cached_property
    def metric(self) -> MetricSpec:
        """The metric as it is computed on rows in this storage."""
        rows = self.rows
        return rows.codec.metric(
            self.named_metric, rows.dim, refined=bool(rows.finer), wide_queries=self.wide_queries
        )

    @cached_property
    def may_widen(self) -> bool:
        """Whether the index may change to float64: it chose float32 itself, and its metric is Euclidean."""
        is_free = self.rows.codec.encoding == FLOAT32 and not (self.rows.is_named or self.wide_queries)
        return is_free and self.named_metric.invariance == "translation"

    def would_blur(self, vectors: AnyArray, *, adding: bool = False) -> bool:
        """Tell whether these queries, or rows to add, need float64, where nobody asked for float32."""
        if not self.may_widen:
            return False
        stored = (lambda: decoded_rows(self.rows, np.arange(min(self.rows.count, 8)))) if adding else None
        return float32_blurs(self.shift(np.asarray(vectors)) if self.shift else vectors, stored)

    def checked(self, name: str, value: ArrayLike) -> AnyArray:
        """Read a user's rows or queries. Refuse any of the wrong width, or on another device."""
        array = real_array(name, value)
        if array.shape == (0,):  # an empty list has no rows, and so no width either
            array = np.empty((0, self.rows.dim), np.float32)
        array = self.rows.codec.checked(name, array, self.rows.dim)
        if not isinstance(array, np.ndarray):
            device_for(array, default=self.rows.storage.device)
        return array

    @property
    def intact(self) -> bool:
        """Tell whether the device has all of it."""
        return self.rows.storage.is_intact

    @property
    def can_reclaim(self) -> bool:
        return True

    @property
    def capacity(self) -> int:
        """The most rows that the index can have, counting removed ones."""
        return MAX_ITEMS

    def check_capacity(self, rows: int) -> None:
        if rows > self.capacity:
            raise ValueError(f"an index holds at most {self.capacity:,} rows, and this would have {rows:,}")

    def with_lookups_moved(self, move: Callable[[Array], Array]) -> Self:
        """Give the index with the arrays of its lookup tables passed through `move`, as into a file."""
        return replace(self, table=replace(self.table, lookup=self.table.lookup.moved(move)))

    def with_recoded(self, rows: StoredRows, shift: Shift | None) -> Self:
        """Give the index with the same rows in other records, which are on the device."""
        return replace(self, rows=rows, shift=shift)

    def offloaded(self) -> Self:
        """Give the index with no memory on the device."""
        return replace(self, rows=offloaded(self.rows))

    def recovered(self) -> Self:
        """Give the index on the device, uploading from the host's copy whatever the device lacks."""
        rows = self.rows
        return self if rows.storage.is_intact else replace(self, rows=uploaded(rows, self.table.ids))


Held = TypeVar("Held", bound=Contents)  # the contents of one kind of index
