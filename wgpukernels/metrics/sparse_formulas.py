"""What the kernels of `wgsl/sparse/` compute for a pair of sparse rows."""

from typing import NamedTuple


class Merge(NamedTuple):
    """Redoes a pair over all of both rows' columns, with no cancelling and within float32's range.

    `term` is WGSL of the vec4s `a` and `b` and their exact `differences`. The terms, to the `power` 1 or 2,
    add up to `sum` * 2^(`power` * `octaves`). `finish` names those, and the `longest` row's length.
    """

    needed_when: str  # of `distance`, `sum` and the rows' `Stats`, which are `row` and `column`
    term: str
    power: int
    finish: str


class SparseFormula(NamedTuple):
    """`term` is summed over the columns that two rows share, and must be 0 where `a` is.

    `finish` gives the distance from that `sum`, and both rows' `flags` and `sizes`. A row's size is the sum
    of `size` over its values, `a`.
    """

    term: str
    finish: str
    size: str = "0.0"
    search_finish: str = ""
    merge: Merge | None = None


_PRODUCT = "fma(a, b, sum)"
_SQUARE = "fma(-2.0, sum, sizes)"


def euclidean(*, squared: bool = False) -> SparseFormula:
    merged = "times_pow2(sum, 2 * octaves)" if squared else "times_pow2(root(sum), octaves)"
    merge = Merge(f"is_doubtful({_SQUARE}, row, column)", "differences", 2, merged)
    return SparseFormula(_PRODUCT, _SQUARE if squared else f"root({_SQUARE})", "a * a", merge=merge)


# Where two values have one sign, the smaller is counted in both sizes and belongs in neither.
CITYBLOCK = SparseFormula(
    "sum + max(max(min(a, b), -max(a, b)), 0.0)",
    _SQUARE,
    "abs(a)",
    merge=Merge("is_doubtful(distance, row, column)", "abs(differences)", 1, "times_pow2(sum, octaves)"),
)


def inner_product(sign: str = "") -> SparseFormula:
    """NaN and inf count even against a zero that is not stored."""
    needed_when = "((flags & NOT_FINITE) != 0u) | overflowed(distance, flags)"
    merge = Merge(needed_when, "shrunk_products(a, b)", 1, f"{sign}times_pow2(sum, octaves + SHRINK)")
    return SparseFormula(_PRODUCT, f"{sign}sum", merge=merge)


# The nearest pairs are redone by differences of unit rows, so that equal rows are at 0.
COSINE = SparseFormula(
    _PRODUCT,
    "cosine_distance(sum, flags)",
    search_finish="clamp(1.0 - sum, 0.0, 2.0)",
    merge=Merge(
        "((flags & NO_DIRECTION) == 0u) & is_nearly_parallel(distance, row.count + column.count)",
        "differences",
        2,
        "chord_distance(times_pow2(sum, 2 * octaves), 0u, longest)",
    ),
)
JACCARD = SparseFormula(_PRODUCT, f"ratio(u32({_SQUARE}), max(u32(sizes - sum), 1u))", "a")
