"""Giving a matrix of distances the exactness that programs expect of float64.

They compare a Hamming distance with 0.1, look for duplicates below a cosine distance of 1e-9, and hand a
square matrix to code that checks its symmetry. float32's rounding would change all three answers.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...inputs.sparse import is_sparse
from ...runtime.host import in_parallel

_BLOCK_VALUES, _LEAST_BLOCK_ROWS, _BAND_ROWS = 1 << 16, 16, 128
_ROUNDING = 2.0**-22  # the most by which mending may change a distance, as a share of it
_SMALL_ANGLE = 1e-5  # cosine distances are known only to about 1e-7, however small they are

# These metrics are ratios of counts. Each gives its denominator from the distance, the number of columns, and
# the number of non-zeros in the two rows together.
_DENOMINATORS: dict[str, Callable[[Any, int, Any], Any]] = {
    "hamming": lambda distance, dim, ones: dim,
    "russellrao": lambda distance, dim, ones: dim,
    "dice": lambda distance, dim, ones: ones,
    "jaccard": lambda distance, dim, ones: ones / (2 - distance),
    "rogerstanimoto": lambda distance, dim, ones: 2 * dim / (2 - distance),
    "sokalsneath": lambda distance, dim, ones: ones / (2 - 1.5 * distance),
}


def mend(out: Any, a: Any, b: Any, metric: str, on_cpu: Callable[[Any, Any], Any]) -> None:
    """Restore float64's values, in place, where they can be worked out from float32's or are few.

    `out` holds the distances from `a` to `b`, as a matrix or condensed as by `pdist`. `on_cpu` is the other
    library's function for the distances between two sets of rows.
    """

    def as_ratios(i: slice, j: slice, block: Any) -> None:
        with np.errstate(all="ignore"):
            below = np.rint(_DENOMINATORS[metric](block, a.shape[1], a_ones[i, None] + b_ones[j]))
            _take_if_close(block, np.rint(block * below) / below)

    def as_roots(i: slice, j: slice, block: Any) -> None:
        _take_if_close(block, np.sqrt(np.rint(block * block)))

    def with_small_angles(i: slice, j: slice, block: Any) -> None:
        if (is_small := block < _SMALL_ANGLE).any():
            rows, columns = np.flatnonzero(is_small.any(axis=1)), np.flatnonzero(is_small.any(axis=0))
            again = on_cpu(a[rows + i.start], b[columns + j.start])
            block[is_small] = again[is_small[np.ix_(rows, columns)]]

    if metric in _DENOMINATORS:
        a_ones, b_ones = (np.asarray((rows != 0).sum(axis=1)).ravel() for rows in (a, b))
        change = as_ratios
    elif metric in ("euclidean", "l2") and _are_whole(a) and _are_whole(b):
        change = as_roots
    elif metric in ("cosine", "correlation"):
        change = with_small_angles
    else:
        return
    blocks = list(_blocks(out, a.shape[0]))
    in_parallel(lambda some: [change(*each) for each in blocks[some]], len(blocks), out.nbytes)


def mirror(out: Any) -> None:
    """Copy a square matrix's upper triangle to its lower one, since a GPU may round the two differently."""

    def mirror_band(band: slice) -> None:
        out[band.stop :, band] = out[band, band.stop :].T
        corner = out[band, band]
        np.copyto(corner, corner.T.copy(), where=np.tri(len(corner), k=-1, dtype=bool))

    bands = [slice(start, start + _BAND_ROWS) for start in range(0, len(out), _BAND_ROWS)]
    in_parallel(lambda some: list(map(mirror_band, bands[some])), len(bands), out.nbytes)


def _blocks(out: Any, count: int) -> Iterator[tuple[slice, slice, Any]]:
    """Give parts of a matrix that fit the processor's cache, each with its rows and its columns."""
    if out.ndim == 1:
        ends = np.cumsum(np.arange(count - 1, 0, -1))
        for row, part in enumerate(np.split(out, ends[:-1])):
            yield slice(row, row + 1), slice(row + 1, None), part[None]
        return
    step = max(_BLOCK_VALUES // max(out.shape[1], 1), _LEAST_BLOCK_ROWS)
    for start in range(0, count, step):
        yield slice(start, start + step), slice(0, None), out[start : start + step]


def _take_if_close(block: Any, exact: Any) -> None:
    """Weights, and values other than 0 and 1, make no ratio of counts. Those distances stay as they are."""
    np.copyto(block, exact, where=np.abs(exact - block) <= _ROUNDING * block)


def _are_whole(rows: Any) -> bool:
    values = rows.data if is_sparse(rows) else rows
    return values.dtype.kind != "f" or not any((some % 1).any() for some in (values[:8], values))
