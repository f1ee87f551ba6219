"""Finding where the term of a user's `Metric` takes a difference, so that wide rows can give it exactly."""

import re

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.float32_conversion import is_wide
from ..inputs.rounding import sorted_gaps
from ..runtime.host import Array

_OPERAND = r"(?<![\w.])[ab]\b"
# `a - b` or a comparison of the two, in either order, where no neighbouring operator binds more tightly.
_DIFFERENCE = re.compile(
    r"(?:^|(?<=[(,+<>=&|]))\s*(?:a\s*-\s*b|b\s*-\s*a)\b(?!\s*[*/%])"
    r"|(?:^|(?<=[(,&|]))\s*(?:a\s*[<>=!]=?\s*b|b\s*[<>=!]=?\s*a)(?=\s*(?:[),&|]|$))"
)
# Sums, products, roots and extremes do not magnify the rounding of their operands. Anything else may.
_MAY_CANCEL = re.compile(r"(?<!\d[eE])-|[%<>=]|\b(?!(?:abs|sqrt|min|max)\b)\w+\s*\(")
_SAMPLED_VALUES, _SAMPLED_ROWS = 1 << 16, 512
_NEGLIGIBLE_SHARE = 1e-3  # of the least distance between successive rows


def has_difference(term: str) -> bool:
    return bool(_DIFFERENCE.search(term))


def names_values(term: str) -> bool:
    """Tell whether it names `a` or `b` outside a difference."""
    return bool(re.search(_OPERAND, _DIFFERENCE.sub(" 0", term)))


def with_difference(term: str, name: str) -> str:
    """Rewrite the term to read each difference from `name`, which holds a - b."""
    return _DIFFERENCE.sub(lambda found: found[0].replace("b", "0.0").replace("a", name), term)


def check_rounding(term: str, operands: list[AnyArray]) -> None:
    """Refuse rows whose values float32 merges, if the term could tell them apart outside a difference."""
    wide = [np.atleast_2d(array) for array in operands if is_wide(array)]
    if not (wide and names_values(term) and _MAY_CANCEL.search(_DIFFERENCE.sub(" 0", term))):
        return
    most = min(max(_SAMPLED_VALUES // wide[0].shape[1], 2), _SAMPLED_ROWS)
    sample = np.concatenate([array[:most] for array in wide], dtype=np.float64, casting="same_kind")
    if (column := _merged_column(sample)) is not None:
        raise ValueError(
            f"rounding to float32 merges most of the distinct values in column {column}, and the "
            f"metric's term {term.strip()!r} reads `a` or `b` rounded; write it with `a - b`, which is "
            "exact, subtract the column's offset, or accept the rounding with .astype(np.float32)"
        )


def _merged_column(rows: Array) -> int | None:
    """Find a column where float32 closes most gaps between sorted values, and that sets the rows apart."""
    with np.errstate(all="ignore"):
        apart, closed = sorted_gaps(rows.T.copy())
        merged, peaks = 2 * closed.sum(axis=1) > apart.sum(axis=1), np.fmax.reduce(np.abs(rows), initial=0)
        distances = np.fmax.reduce(np.abs(np.diff(rows, axis=0)), axis=1)
        nearest = distances.min(where=distances > 0, initial=np.inf)
        merged &= np.spacing(peaks.astype(np.float32)) > _NEGLIGIBLE_SHARE * nearest
    return int(merged.argmax()) if merged.any() else None
