"""The products that a GPU's matrix units can compute."""

from typing import NamedTuple


class MatrixShape(NamedTuple):
    """One product that a subgroup computes together: (m, k) by (k, n) values, added to (m, n) sums."""

    component: str  # the WGSL type of the values, such as "i8" or "f16"
    result: str  # that of the sums
    m: int
    n: int
    k: int
    subgroup_size: int
