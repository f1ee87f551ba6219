"""Reading arguments as Dask arrays of whole rows."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import is_dask_collection
from distributed import Client, futures_of
from distributed.protocol.pickle import dumps, loads
from numpy.typing import ArrayLike, NDArray

import wgpukernels as wk

from ...inputs.arrays import real_array

Array = NDArray[Any]

# Arrays are sent in pieces of this size, because Dask warns of a task that carries 10 MB.
PIECE_BYTES = 8_000_000


def is_lazy(value: ArrayLike) -> bool:
    """Tell whether an argument is a Dask collection, or an array in a file, as Zarr and HDF5 have."""
    dtype = getattr(value, "dtype", None)
    in_memory = isinstance(value, np.ndarray | wk.DeviceArray)
    return (isinstance(dtype, np.dtype) and not dtype.hasobject and not in_memory) or is_dask_collection(
        value
    )


def lazy_array(name: str, value: ArrayLike) -> da.Array:
    """Turn an argument into a Dask array, without reading one that is lazy."""
    return da.asarray(value if is_lazy(value) else np.asarray(real_array(name, value)))


def operands(**values: ArrayLike) -> list[da.Array]:
    """Check that the arguments are matrices of one width, and rechunk them so that no row is split."""
    arrays = {name: lazy_array(name, value) for name, value in values.items()}
    for name, array in arrays.items():
        if np.isnan(array.shape).any():
            raise ValueError(f"{name} has blocks of unknown size; call {name}.compute_chunk_sizes() first")
        if array.ndim != 2:
            raise ValueError(f"{name} must be 2-D, with one vector a row, got shape {array.shape}")
    if len({array.shape[1] for array in arrays.values()}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays.values())
        raise ValueError(f"{' and '.join(arrays)} must have the same number of columns, got shapes {shapes}")
    return [array.rechunk({1: -1}) for array in arrays.values()]


def row_blocks(array: da.Array) -> Iterator[tuple[range, Any]]:
    first = 0
    for count, block in zip(array.chunks[0], array.to_delayed()[:, 0], strict=True):
        yield range(first, first + count), block
        first += count


class Block(NamedTuple):
    """Some rows of a Dask array, which can be computed at any later time."""

    rows: Any  # delayed
    anchors: list[Any]  # see `kept_blocks`


def kept_blocks(client: Client, array: da.Array) -> list[tuple[range, Block]]:
    """Give the row blocks with a copy of their graph, since the caller may modify an array that it holds.

    The copy does not hold a persisted array's data. Dask remembers how to compute that again for as long as
    another result depends on it, so each of its futures gets a tiny one, its anchor.
    """
    anchors = client.map(id, futures_of(array), pure=False)
    return [(held, Block(rows, anchors)) for held, rows in loads(dumps(list(row_blocks(array))))]


def checksum(rows: ArrayLike) -> int:
    return zlib.crc32(np.ascontiguousarray(real_array("x", rows)).view(np.uint8).data)


@contextmanager
def counting_from(**blocks: range) -> Iterator[None]:
    """Add to an error that names a row where its block starts, since it counts rows within the block."""
    try:
        yield
    except ValueError as error:
        starts = " and ".join(f"row {rows.start} of {name}" for name, rows in blocks.items() if rows.start)
        if starts and str(error).startswith("row "):
            raise ValueError(f"{error}, counting from {starts}") from None
        raise


def rows_in_piece(rows: Array) -> int:
    return max(PIECE_BYTES // (rows.itemsize * int(rows.shape[1])), 1)
