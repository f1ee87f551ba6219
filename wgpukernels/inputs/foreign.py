"""Reading lists, masked arrays, tensors and columns of embeddings as plain NumPy arrays.

No library is imported to recognise its objects: whoever holds one has imported it already.
"""

from array import ArrayType
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from ..runtime.host import Array
from .arrow import as_list_column, list_column_values
from .places import Place, missing_row, reading, uneven_rows

_MOST_AXES = 32
_SCALARS = (Number, np.generic, str, bytes, type(None))
_BUFFERS = (str, bytes, bytearray, memoryview, ArrayType)


def host_array(name: str, value: object) -> Array:
    """Give `value` as a plain array, not copied if possible. What is no number stays as an object."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value
    return _read(Place(name), value)


def _read(place: Place, value: Any) -> Array:
    if len(place.subscripts) > _MOST_AXES:
        raise ValueError(f"{place.name} is nested more than {_MOST_AXES} deep")
    if looks_sparse(value):
        raise TypeError(f"{place} is a sparse {type(value).__name__}; pass {place}.toarray()")
    if (only := only_column(value)) is not None:
        rows = _read(place, only)
        return rows if rows.ndim > 1 else rows[:, None]
    if (column := as_list_column(value)) is not None:
        return list_column_values(place, column)
    if isinstance(value, Sequence) and not isinstance(value, _BUFFERS) and not hasattr(value, "__array__"):
        return _stacked(place, value if isinstance(value, list | tuple) else list(value))
    if _is_tensor(value):
        _check_tensor(place, value)
    array = _exported(place, value)
    refuse_masked(place, array)
    array = np.asarray(array)
    if not array.dtype.hasobject or not array.ndim or _are_scalars(set(map(type, array.flat))):
        return array
    return _stacked(place, array.tolist())


def looks_sparse(value: object) -> bool:
    """Tell a sparse matrix of any library. AnnData's views of dense arrays have `toarray` too."""
    return hasattr(value, "toarray") and not isinstance(value, np.ndarray)


def only_column(value: Any) -> Any:
    """Give the column of a pandas, polars or Arrow table that has only one, and None for anything else."""
    shape = getattr(value, "shape", None)
    if not (isinstance(shape, tuple) and shape[1:] == (1,) and hasattr(value, "columns")):
        return None
    return (
        value.iloc[:, 0]
        if hasattr(value, "iloc")
        else value[getattr(value, "column_names", value.columns)[0]]
    )


def _is_tensor(value: object) -> bool:
    return hasattr(value, "requires_grad") and hasattr(value, "resolve_conj")


def _check_tensor(place: Place, tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise TypeError(f"{place} is a tensor on {tensor.device}; pass {place}.cpu()")
    if "sparse" in str(tensor.layout):
        raise TypeError(f"{place} is a sparse tensor; pass {place}.to_dense()")


def _exported(place: Place, value: Any) -> Array:
    """Ask an object for its own array, with any mask still on it."""
    with reading(place, value):
        if _is_tensor(value):
            return _tensor_values(value)
        # A Dask array's `__array__` drops its mask.
        array: Array = np.asanyarray(value.compute() if hasattr(value, "__dask_graph__") else value)
        return array


def _tensor_values(tensor: Any) -> Array:
    if hasattr(tensor, "get_mask"):  # PyTorch's masks mark the values that count
        return np.ma.array(_tensor_values(tensor.get_data()), mask=~_tensor_values(tensor.get_mask()))
    tensor = tensor.detach()
    # NumPy lacks bfloat16 and the 8-bit floats, and float32 holds them exactly.
    if tensor.is_floating_point() and tensor.element_size() < 4 and str(tensor.dtype) != "torch.float16":
        tensor = tensor.float()
    return np.asarray(tensor.resolve_conj().resolve_neg())


def refuse_masked(place: Place, array: Array) -> None:
    mask = getattr(array, "_mask", False)  # as `np.ma.getmask` does, without importing `np.ma`
    if np.count_nonzero(mask):
        first = np.unravel_index(np.flatnonzero(mask)[0], np.shape(mask))
        raise ValueError(
            f"{place.at(*first)} is masked, and a mask cannot be honoured; "
            f"fill the masked entries of {place.name}, or leave them out"
        )


def _stacked(place: Place, items: Sequence[Any]) -> Array:
    if _are_scalars(_leaf_types(items) - {np.ndarray}):
        with suppress(TypeError, ValueError):  # the rows are then read one by one, to name the odd one
            array = np.asarray(items)
            if not array.dtype.hasobject or _are_scalars(set(map(type, array.flat))):
                return array
    rows = [_read(place.at(number), item) for number, item in enumerate(items)]
    _refuse_uneven(place, rows)
    try:
        return np.stack(rows)
    except (TypeError, ValueError):  # the rows have no common dtype
        return np.stack([row.astype(object) for row in rows])


def _leaf_types(items: Sequence[Any]) -> set[type]:
    """Give the types under the nested lists, with no Python loop over the values."""
    for depth in range(_MOST_AXES):
        level: Iterable[Any] = items
        for _ in range(depth):
            level = chain.from_iterable(level)
        types = set(map(type, level))
        if not types or not types <= {list, tuple}:
            break
    return types


def _are_scalars(types: set[type]) -> bool:
    return all(issubclass(each, _SCALARS) for each in types)


def _refuse_uneven(place: Place, rows: list[Array]) -> None:
    shapes = [row.shape for row in rows]
    counts = Counter(shapes)
    if len(counts) > 1:
        usual = max(filter(None, counts), key=counts.__getitem__)
        odd = next(number for number, shape in enumerate(shapes) if shape != usual)
        if not shapes[odd] and _is_missing(rows[odd][()]):
            raise missing_row(place.at(odd))
        raise uneven_rows(place.at(odd), shapes[odd], place.at(shapes.index(usual)), usual)


def _is_missing(item: object) -> bool:
    """pandas marks a missing row with None, NaN or its own NA."""
    return item is None or str(item) in ("nan", "<NA>")
