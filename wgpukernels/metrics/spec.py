"""Everything that the library knows about a metric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.float32_conversion import Invariance
from ..inputs.rows import Transform
from ..runtime.host import Array
from ..runtime.shaders.templates import Params
from .formula import PLAIN, THREE_FLOATS, UNIT, Formula
from .sparse_formulas import SparseFormula


class Family(Enum):
    """What a metric's formula equals exactly, with no factor. This is what permits a fast path."""

    GENERAL = auto()  # it is prefiltered by its own formula
    EUCLIDEAN = auto()  # |a - b|: by the norm expansion, and by int8
    SQUARED_EUCLIDEAN = auto()  # likewise
    INNER_PRODUCT = auto()  # -a.b: by a bounded product, and by int8
    COSINE = auto()  # 1 - a.b / |a||b|: likewise
    ANGULAR = auto()  # one minus a product of unit rows, however they are prepared: by a bounded product

    @property
    def is_angular(self) -> bool:
        return self in (Family.COSINE, Family.ANGULAR)


# From float64 weights to each feature's factor and weight: see weighting.py.
WeightRule = Callable[[Array], tuple[Array, Array]]


def as_given(weights: Array) -> tuple[Array, Array]:
    return np.ones(len(weights)), weights


class Weighting(NamedTuple):
    """How a metric takes `w=`."""

    formula: Formula
    rule: WeightRule = as_given
    invariance: Invariance | None = None  # if weights change it


class Norm(NamedTuple):
    """The metric is the p-norm of a - b for this `order` of at least 1, or its square."""

    order: float
    squared: bool = False


class IndexSupport(NamedTuple):
    """What an index needs to know of a metric."""

    similarity: str  # a WGSL expression of `distance`, for `similarity_scores`
    coincident: float | None = 0.0  # rows no further apart are the same point, up to rounding
    estimate: Formula | None = None  # from quantized rows; without it they are refused
    bounded: str = "{}"  # WGSL that brings an estimate, {}, into the metric's range
    of_bits: Formula | None = None  # with it the index holds bits, and this is the formula of a graph's walk


# Applies a call's options to a metric. It also gets the operands, for defaults that come from the data.
Configure = Callable[["MetricSpec", Mapping[str, Any], list[AnyArray]], "MetricSpec"]


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """A row of the metric table, or such a row with a call's options applied."""

    name: str
    formula: Formula
    aliases: tuple[str, ...] = ()
    family: Family = Family.GENERAL
    invariance: Invariance = "none"  # with "translation", the formula may name its operands only in `a - b`
    norm: Norm | None = None  # bounds the error of rounding wide rows; without it they are never rounded
    # WGSL for the least distance of any row in a box, from the `distance` and the first `sum` of the box's
    # nearest point. With it, k-d trees prune searches of short rows.
    box_bound: str = ""
    check: Callable[[str, Any], None] | None = None  # refuses a named operand that the metric cannot take
    # Rewrites float64 rows on the host, and may change their width. Its result is not shifted.
    transform: Transform | None = None
    bool_formula: Formula | None = None  # a faster one for when both operands have dtype bool
    sparse: SparseFormula | None = None  # without one, sparse rows are refused
    weighting: Weighting | None = None  # without one, `w=` is refused
    options: tuple[str, ...] = ()  # the keyword arguments that `configure` reads
    configure: Configure | None = None
    index: IndexSupport | None = None  # without it, indexes refuse the metric

    # These come from a call's options.
    constants: Mapping[str, float] = field(default_factory=dict)  # the formula reads `params.metric_NAME`
    error_scale: float = 1.0  # its error bound, in units of `relative_error`
    column_weights: Array | None = None  # float32 (dim, 2): each feature's factor and weight

    # This comes from an index's storage.
    estimates: "MetricSpec | None" = None  # the metric that it gives an estimate of

    def __post_init__(self) -> None:
        if self.options and not self.configure:
            raise ValueError(f"metric {self.name!r} has options, and no `configure` to read them")
        if not self.index or self.index.of_bits or self.estimates:
            return
        formula = self.formula
        one_plain_sum = formula.form in (PLAIN, THREE_FLOATS, UNIT) and not (
            formula.more_sums or formula.maximum or formula.finds_peak
        )
        if not one_plain_sum or self.transform or self.options:
            raise ValueError(
                f"an index cannot take metric {self.name!r}: a graph's walk needs one sum over plain or "
                "unit rows, with no transform and no options"
            )

    @property
    def exact(self) -> "MetricSpec":
        return self.estimates or self

    @property
    def indexes_bits(self) -> bool:
        return bool(self.index and self.index.of_bits)

    @cached_property
    def search_formula(self) -> Formula:
        formula = self.formula
        finish = formula.search_finish.format(formula.finish)
        return formula._replace(finish=finish, rescue=formula.search_rescue or formula.rescue)

    @property
    def params(self) -> Params:
        """The constants as uniforms. Their prefix keeps them apart from the kernels' own."""
        return {f"metric_{name}": float(value) for name, value in self.constants.items()}

    @property
    def by_direction(self) -> bool:
        """Whether it compares rows at norm 1."""
        return self.formula.form == UNIT

    @property
    def is_wide(self) -> bool:
        """Whether it takes exact differences of float64 rows: see wide.py."""
        return self.formula.form == THREE_FLOATS

    @property
    def may_be_undefined(self) -> bool:
        """Whether its weights can make the distance of finite rows NaN."""
        table = self.column_weights
        return table is not None and not (np.isfinite(table) & (table >= 0)).all()
