"""Reading a search's queries as an index's rows need them."""

import numpy as np

from ...inputs.arrays import AnyArray
from ...inputs.bits import bit_rows
from ...inputs.float32_conversion import float32_rows
from ...inputs.rows import Rows, WideRows
from ...runtime.host import Array
from ..contents import Contents


def query_rows(contents: Contents, given: AnyArray) -> Rows:
    """Give checked queries as they are uploaded."""
    metric, shift = contents.metric, contents.shift
    if metric.indexes_bits:
        return bit_rows("q", given, contents.rows.dim)
    if metric.invariance == "translation":  # the index's own shift takes the place of a call's
        given = np.asarray(given) if shift else given
        is_wide = metric.is_wide and isinstance(given, np.ndarray)
        return (WideRows if is_wide else Rows)("q", given, shift)
    return float32_rows(metric.invariance, q=given)[0]


def query_bytes(contents: Contents, given: Array) -> bytes:
    return query_rows(contents, given).read(slice(None)).tobytes()
