"""Products of float32 rows from float16 parts, for matrix units that take nothing wider.

A row is measured in steps of a grid, and each value is split into the nearest whole number, `high`, and the
rest, `low`. With `middle` halfway between the value and `high`, the product of two values is exactly

    high * high' + middle * low' + low * middle'

The last two terms would swap places if the rows did, and `cdist(X, X)` would then not be symmetric. So they
are taken as `plus * plus' - minus * minus'`, where `plus` and `minus` are `middle / 2w ± w * low`, and the
weight `w` makes those two parts about as long as each other.

The units add all of these small terms first. The high terms that follow are whole numbers whose sums stay
below 2^24, so adding them loses at most the fraction that the small terms left. The bound therefore holds
whichever way the units round, which WebGPU does not say. `wgsl/tiles/lib/halves.wgsl` writes the parts.
"""

import math
import re

from .formula import Formula

HALF_PRODUCT = "sum + dot(unpack2x16float(a), unpack2x16float(b))"
# Past this, the small terms' rounding nears the error bound, and a row's high parts could pass 4,096 steps.
LONGEST_ROW = 16_384
_LEAST_STEPS = 1984  # in a row's norm: see wgsl/tiles/lib/grid_steps.wgsl


def in_halves(product: Formula) -> Formula:
    """Give the same product of rows from their float16 parts. Its form must have a `grid_step`."""
    form = product.form
    left, right = (form.grid_step.format(stats) for stats in ("row_stats", "column_stats"))
    return product._replace(
        form=form._replace(part=form.halves_part or form.part, word_type="u32", in_halves=True),
        accumulate=HALF_PRODUCT,
        finish=re.sub(r"\bsum\b", f"(sum * ({left} * {right}))", product.finish),
        blocks=1,
    )


def halves_error(dim: int) -> float:
    """Bound the error of a.b as a share of |a||b|, for rows that are written with the `exact_weight`.

    Directions are scaled to the most steps and take the `best_weight`, so they have at most 5/8 of this.

    Rounding to float16 changes a small term by 2^-10 of itself, and each of the 2d additions may lose a whole
    ulp. Low parts are at most 1/2, or 1 for the three values at most that are over 2,048 steps. They make
    `middle` up to 2% longer than the row.
    """
    best_square = _LEAST_STEPS / math.sqrt(dim + 9)  # of the weight
    square = 4.0 ** round(math.log(best_square, 4))
    small_terms = 1.02 * (square / best_square**2 + 1 / square) / 2  # the sum of their magnitudes
    return small_terms * (2.0**-10 + dim * 2.0**-22) + 2.0**-21
