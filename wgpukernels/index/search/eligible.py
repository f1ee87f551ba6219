"""The rows that a search may return."""

import itertools
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from ...metrics.spec import MetricSpec
from ...neighbors.forest import Forest
from ...neighbors.plan import suits_trees
from ...runtime.host import Array
from ...runtime.memory.buffers import Buffer
from ...runtime.memory.storage import upload_table
from ..ids import bitsets
from ..ids.filters import Filter, are_prepared
from ..ids.table import IdTable
from ..storage.stored import StoredRows
from .picked_rows import PickedRows
from .plan import MOST_LISTED

_serials = itertools.count()


class Eligible:
    """An index's live rows, or those of them that pass `allow` and not `exclude`."""

    def __init__(
        self, rows: StoredRows, table: IdTable, allow: Filter | None = None, exclude: Filter | None = None
    ) -> None:
        self.stored = rows
        self._ids = table.ids
        self.tag = next(_serials) % (2**32 - 1) + 1  # tells it from others in a kernel
        self.is_filtered = bool(allow or exclude)
        # Later searches are likely to have these rows too, so recording one pays.
        self.recurs = are_prepared(allow, exclude)
        if allow and not (exclude or allow._inverted) and len(allow._ids) <= MOST_LISTED:
            self.numbers = table.rows_with(allow._ids)
            self.total = len(self.numbers)
        else:
            bits = allow._passed(table) if allow else table.live_bits
            self.bits = bits & ~exclude._passed(table) if exclude else bits
            self.total = int(bitsets.counts(self.bits).sum()) if self.is_filtered else table.total
        self._forests: dict[Hashable, Forest] = {}
        self.everything = self.total == table.count

    @cached_property
    def numbers(self) -> Array:
        """The rows' numbers, in any order."""
        return bitsets.rows_in(self.bits)

    @cached_property
    def bits(self) -> Array:
        return bitsets.of_rows(self.numbers, self.stored.count)

    @cached_property
    def bits_on_device(self) -> Buffer:
        return upload_table(self.stored.storage.device, self.bits)

    @cached_property
    def _live_rows(self) -> PickedRows:
        return PickedRows(self.stored, self.bits)

    def rows(self) -> StoredRows | PickedRows:
        """Give the rows for exact search. A filter's are not kept, or many filters would fill the device."""
        if self.everything:
            return self.stored
        return PickedRows(self.stored, self.bits) if self.is_filtered else self._live_rows

    def forest(self, metric: MetricSpec) -> Forest | None:
        """Give the k-d trees of `rows` that searches share. Only the live rows keep any."""
        device = self.stored.storage.device
        if self.is_filtered or not suits_trees(metric, device.tuning, self.total, self.stored.width):
            return None
        key = metric.formula, device.tuning
        return self._forests.get(key) or self._forests.setdefault(
            key, Forest(device, device.tuning, metric, self.rows())
        )

    def numbers_and_ids(self) -> tuple[Array, Array]:
        """Give the rows' numbers and their ids, in the order of insertion."""
        numbers = np.flatnonzero(bitsets.unpacked(self.bits, self.stored.count))
        return numbers, self._ids[numbers]
