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
