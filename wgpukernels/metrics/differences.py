"""Finding where the term of a user's `Metric` takes a difference, so that wide rows can give it exactly."""

import re

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.float32_conversion import is_wide
from ..inputs.merged_columns import merged_column

_OPERAND = r"(?<![\w.])[ab]\b"
# `a - b` or a comparison of the two, in either order, where no neighbouring operator binds more tightly.
_DIFFERENCE = re.compile(
    r"(?:^|(?<=[(,+<>=&|]))\s*(?:a\s*-\s*b|b\s*-\s*a)\b(?!\s*[*/%])"
    r"|(?:^|(?<=[(,&|]))\s*(?:a\s*[<>=!]=?\s*b|b\s*[<>=!]=?\s*a)(?=\s*(?:[),&|]|$))"
)
# Sums, products, roots and extremes do not magnify the rounding of their operands. Anything else may.
_MAY_CANCEL = re.compile(r"(?<!\d[eE])-|[%<>=]|\b(?!(?:abs|sqrt|min|max)\b)\w+\s*\(")
_SAMPLED_VALUES, _SAMPLED_ROWS = 1 << 16, 512
_NEGLIGIBLE_SHARE = 1e-3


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
    with np.errstate(all="ignore"):
        # A column does not matter if its rounding is small beside what sets the rows apart.
        gaps = np.fmax.reduce(np.abs(np.diff(sample, axis=0)), axis=1)
        steps = np.spacing(np.fmax.reduce(np.abs(sample), initial=0).astype(np.float32))
        columns = np.flatnonzero(steps > _NEGLIGIBLE_SHARE * gaps.min(where=gaps > 0, initial=np.inf))
    if (merged := merged_column(sample[:, columns])) is not None:
        raise ValueError(
            f"rounding to float32 merges most of the distinct values in column {columns[merged]}, and the "
            f"metric's term {term.strip()!r} reads `a` or `b` rounded; write it with `a - b`, which is "
            "exact, subtract the column's offset, or accept the rounding with .astype(np.float32)"
        )
