"""What a search returns."""

from typing import NamedTuple

from ..inputs.arrays import AnyArray


class Neighbors(NamedTuple):
    """float32 distances and int64 ids, nearest first. A missing place holds inf and -1."""

    distances: AnyArray
    ids: AnyArray
