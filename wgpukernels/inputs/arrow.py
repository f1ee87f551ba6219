"""Reading Arrow's columns of lists from their buffers, with no Python object for each row."""

import sys
from typing import Any

import numpy as np

from ..runtime.host import Array
from .places import Place, missing_row, reading, uneven_rows


def as_list_column(value: Any) -> Any:
    """Give Arrow's array, chunked array or scalar if `value` is or wraps one of lists, and None otherwise."""
    if not (pa := sys.modules.get("pyarrow")):
        return None
    if hasattr(getattr(value, "dtype", None), "pyarrow_dtype"):  # pandas, backed by Arrow
        value = pa.array(getattr(value, "array", value))
    is_arrow = isinstance(value, pa.Array | pa.ChunkedArray | pa.Scalar)
    return value if is_arrow and _is_list(getattr(value.type, "storage_type", value.type)) else None


def _is_list(kind: Any) -> bool:
    """Every type of list has a field for its values. A dictionary has only their type."""
    return hasattr(kind, "value_field")


def list_column_values(place: Place, column: Any) -> Array:
    """Give a column of equally long lists as an array, which is a view if the column is one chunk."""
    import pyarrow as pa
    import pyarrow.compute as pc

    single = isinstance(column, pa.Scalar)
    if single:
        column = pa.repeat(column, 1)
    declared = column.type
    shape: tuple[int, ...] = () if single else (len(column),)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    values = pa.chunked_array(
        [getattr(chunk, "storage", chunk) for chunk in chunks], getattr(declared, "storage_type", declared)
    )

    def place_of(number: Any) -> Place:
        return place.at(*np.unravel_index(number, shape))

    while _is_list(values.type):
        if values.null_count:
            raise missing_row(place_of(np.argmax(values.is_null())))
        lengths = np.asarray(pc.list_value_length(values))
        length = int(lengths[0]) if len(lengths) else getattr(values.type, "list_size", 0)
        if (lengths != length).any():
            found, counts = np.unique(lengths, return_counts=True)
            is_usual = lengths == found[np.flatnonzero(counts == counts.max())[-1]]
            odd, usual = is_usual.argmin(), is_usual.argmax()
            raise uneven_rows(place_of(odd), (lengths[odd],), place_of(usual), (lengths[usual],))
        values, shape = pc.list_flatten(values), (*shape, length)
    if values.null_count:
        raise ValueError(f"{place_of(np.argmax(values.is_null()))} is null; fill it in or leave its row out")
    with reading(place, column):
        array = np.asarray(values.chunk(0) if values.num_chunks == 1 else values).reshape(shape)
    if getattr(declared, "extension_name", None) != "arrow.fixed_shape_tensor":
        return array
    # Each row is a tensor, stored flat and perhaps with its axes in another order.
    tensors = array.reshape(len(column), *declared.shape)
    tensors = tensors.transpose(0, *np.add(declared.permutation or range(len(declared.shape)), 1))
    return tensors[0] if single else tensors
