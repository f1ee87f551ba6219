"""What a search returns."""

from typing import NamedTuple

from ..inputs.arrays import AnyArray


class Neighbors(NamedTuple):
    """The result of a search for the k nearest rows, as a named tuple.

    Attributes
    ----------
    distances : float32 array, (k,) or (n, k)
        Each query's distances, nearest first. If it found fewer than k rows, the rest are inf.
    ids : int64 array, (k,) or (n, k)
        The rows at those distances, with -1 in the places that have none.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> distances, ids = wk.knn([0], [[5], [2]], 3, "cityblock")
    >>> distances.tolist(), ids.tolist()
    ([2.0, 5.0, inf], [1, 0, -1])
    """

    distances: AnyArray
    ids: AnyArray


class Pairs(NamedTuple):
    """Some pairs of rows of one array, as a named tuple.

    Attributes
    ----------
    i, j : int64 array, (pairs,)
        Each pair's row numbers, with `i < j`.
    distances : float32 array, (pairs,)

    Examples
    --------
    >>> import wgpukernels as wk
    >>> i, j, distances = wk.pairs_within([[0], [9], [2]], 3)
    >>> i.tolist(), j.tolist(), distances.tolist()
    ([0], [2], [2.0])
    """

    i: AnyArray
    j: AnyArray
    distances: AnyArray
