"""Reading a search's queries as an index's rows need them."""

from typing import NamedTuple

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.bits import bit_rows
from ...inputs.float32_conversion import float32_rows
from ...inputs.rows import Rows, WideRows
from ...metrics.spec import MetricSpec
from ...runtime.host import Array
from ..codecs.rotation import RotatedRows
from ..contents import Contents


class QueryReader(NamedTuple):
    metric: MetricSpec
    contents: Contents

    def exact(self, given: AnyArray) -> Rows:
        """For the rows as `get` gives them."""
        metric, shift = self.metric, self.contents.shift
        if metric.indexes_bits:
            return bit_rows("q", given, self.contents.rows.dim)
        if metric.invariance == "translation":  # the index's own shift takes the place of a call's
            given = np.asarray(given) if shift else given
            wide = metric.is_wide and isinstance(given, np.ndarray)
            return (WideRows if wide else Rows)("q", given, shift)
        return float32_rows(metric.invariance, q=given)[0]

    def for_storage(self, exact: Rows) -> Rows:
        rotation = self.contents.rows.rotation
        return RotatedRows(exact, rotation) if rotation else exact

    def stored(self, given: AnyArray) -> Rows:
        return self.for_storage(self.exact(given))

    def encoded(self, given: Array) -> bytes:
        return self.exact(given).read(slice(None)).tobytes()
