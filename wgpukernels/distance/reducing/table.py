"""What is computed from a row's distances: the term for each pair, and the table of reductions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...inputs.rows import Rows
from ...metrics.expressions import Expression, Expressions
from ...runtime.shaders.templates import Params


class Reduction(NamedTuple):
    """A way to combine terms. Its `part` is a file that wgsl/distance/reducing/lib/totals.wgsl imports.

    That defines:

    Total                     what is kept of some terms; with all bits zero it stands for none
    neutral_bits()            the bits of a term that changes no total
    with_terms(total, terms)  the total with a cell's terms added; its error may grow along one track
    merged(a, b)              the total of two totals, with an error that does not grow
    result_of(total)          the float that a total stands for
    """

    part: str
    words: int  # of a `Total`
    finds_least: bool = False
    averages: bool = False  # the result is divided by the size of its group


REDUCTIONS = {
    "sum": Reduction("sum", 2),
    "mean": Reduction("sum", 2, averages=True),
    "min": Reduction("extreme", 1, finds_least=True),
    "max": Reduction("extreme", 1),
    "logsumexp": Reduction("logsumexp", 3),
}


class TermCode(NamedTuple):
    """The parts of a `Term` that a kernel is compiled for. The rest reaches it as parameters."""

    source: str
    has_values: bool
    skips_own: bool


class Term:
    """The WGSL expression `apply`, of a pair's distance `d` and its column's entry `v` of `values`.

    With `skips_own`, row i has no term for column i.
    """

    def __init__(
        self,
        apply: str,
        params: Mapping[str, float] | None = None,
        values: Rows | None = None,
        *,
        skips_own: bool = False,
    ) -> None:
        self.values = values
        self.expressions = Expressions("custom_pair", params, apply=Expression(apply, ("d", "v")))
        for name, value in self.expressions.params.items():
            if params and math.isinf(value) and math.isfinite(params[name]):
                raise ValueError(f"params[{name!r}] is {params[name]}, past float32's 3.4e38; scale it down")
        self.code = TermCode(self.expressions.source("term_"), values is not None, skips_own)
        self.params: Params = {f"term_{name}": value for name, value in self.expressions.params.items()}
        self.cost = self.expressions.cost("apply")
