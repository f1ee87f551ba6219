"""`Metric`: turning a user's WGSL expressions into a distance that the library's kernels can compute."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..inputs.arrays import AnyArray
from ..inputs.scalars import one_of, real_number
from ..runtime.array import device_for
from ..runtime.device import Device
from ..runtime.memory.transfer import download
from ..runtime.shaders.pipelines import Pipeline
from ..runtime.submit.launcher import Batch
from ..runtime.tuning.table import TILE_STEP
from .differences import check_rounding, has_difference, names_values, with_difference
from .expressions import Expression, Expressions
from .formula import EXACT_PAIRS, PLAIN, RELATIVE_BLOCKS, Formula
from .spec import MetricSpec

_TERM = "custom_term(a, b, custom_params())"
_WIDE_TERM = "custom_wide_term(a, b, a_minus_b, custom_params())"


def _extreme(flip: str) -> tuple[Formula, str]:
    """Give the formula that finds the greatest or least term, and the WGSL that reads its result.

    Terms are compared as integer keys, so that a negative term or a NaN counts as in NumPy.
    """
    key = f"ranking(bitcast<u32>({_TERM}), {flip}, NONE)"
    formula = Formula(PLAIN, f"max(sum, {key})", cost=6, sum_type="u32", maximum=True)
    return formula, f"nan_if(sum == NONE, from_bits(bits_of(sum ^ {flip})))"


# For each `combine`: the formula that takes in a term, and the WGSL that then gives `total`.
_COMBINATIONS = {
    "sum": (Formula(PLAIN, f"sum + {_TERM}", cost=1, blocks=RELATIVE_BLOCKS), "sum"),
    "max": _extreme("0u"),
    "min": _extreme("NONE"),
}


class Metric:
    """A distance of your own, from WGSL expressions in f32.

    Parameters
    ----------
    term : str
        An expression in one column's values, `a` and `b`. For float64 and integer rows, `a - b` and
        comparisons of the two use the values as given.
    combine : {"sum", "max", "min"}
        How the columns' terms become one `total`.
    finish : str
        An expression that gives the distance from `total` and `dim`, the number of columns.
    params : dict, optional
        Numbers that both expressions can name. A call's keyword arguments replace them.

    Examples
    --------
    >>> import wgpukernels as wk
    >>> wk.cdist([[1.7e9]], [[1.7e9 + 30]], wk.Metric("abs(a - b)")).tolist()
    [[30.0]]
    """

    def __init__(
        self,
        term: str,
        *,
        combine: str = "sum",
        finish: str = "total",
        params: Mapping[str, float] | None = None,
    ) -> None:
        self._texts = {"term": term, "finish": finish}
        self._expressions = Expressions(
            "custom", params, term=Expression(term, ("a", "b")), finish=Expression(finish, ("total", "dim"))
        )
        self._combine = one_of("combine", combine, tuple(_COMBINATIONS))
        self._params = self._expressions.params

    @property
    def term(self) -> str:
        """The WGSL expression that is computed for each column."""
        return self._texts["term"]

    @property
    def combine(self) -> str:
        """How the columns' terms become one total: "sum", "max" or "min"."""
        return self._combine

    @property
    def finish(self) -> str:
        """The WGSL expression that turns the total into the distance."""
        return self._texts["finish"]

    @property
    def params(self) -> dict[str, float]:
        """A copy of the numbers that the expressions can name."""
        return dict(self._params)

    def __getstate__(self) -> dict[str, Any]:
        return {"term": self.term, "combine": self.combine, "finish": self.finish, "params": self.params}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Metric.__init__(self, **state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self.term, self.combine, self.finish))

    def __repr__(self) -> str:
        return (
            f"Metric({self.term!r}, combine={self.combine!r}, finish={self.finish!r}, params={self._params})"
        )

    @cached_property
    def _spec(self) -> MetricSpec:
        formula, total = _COMBINATIONS[self._combine]
        code = self._expressions.codes["term"]
        formula = formula._replace(
            finish=f"custom_finish({total}, f32(params.dim), custom_params())",
            search_finish="positive_if_nan({})",
            cost=formula.cost + self._expressions.cost("term"),
            user_code=self._expressions.source("metric_custom_"),
        )
        if has_difference(code) and names_values(code):
            arguments, exact = ("a", "b", "custom_difference"), with_difference(code, "custom_difference")
            wide = formula._replace(
                form=EXACT_PAIRS,
                accumulate=formula.accumulate.replace(_TERM, _WIDE_TERM),
                user_code=formula.user_code + self._expressions.function("wide_term", arguments, exact),
            )
            formula = formula._replace(wide=wide)
        return MetricSpec(
            repr(self),
            formula,
            invariance="none" if names_values(code) else "translation",
            options=tuple(self._params),
            configure=self._configured,
        )

    def _configured(
        self, spec: MetricSpec, options: Mapping[str, Any], operands: list[AnyArray]
    ) -> MetricSpec:
        """Fit the metric to one call, whose keyword arguments replace the values in `params`."""
        if not (dim := operands[0].shape[-1]):
            raise ValueError("a Metric needs rows with at least one column")
        pipeline = self._expressions.probe(device := device_for(*operands), spec.name)
        check_rounding(self._expressions.codes["term"], operands)
        values = {name: real_number(name, options.get(name, usual)) for name, usual in self._params.items()}
        # Rows are padded with zeros, and skipping those takes a tenth longer. So they are left in a sum whose
        # term is zero there. With parameters they are always skipped, since a new value could change that
        # term, and must not cause a new compile.
        is_harmless = self._combine == "sum" and not self._params and _is_zero_at_zero(device, pipeline)
        formula = spec.formula.throughout(skips_padding=not is_harmless and dim % TILE_STEP != 0)
        return replace(spec, formula=formula, constants={f"custom_{name}": values[name] for name in values})


_zero_at_zero = WeakKeyDictionary[object, bool]()


def _is_zero_at_zero(device: Device, probe: Pipeline) -> bool:
    if probe.handle not in _zero_at_zero:
        batch = Batch(device)
        batch.clear(values := batch.scratch(3))
        batch.launch_given(probe, [values], [], (1, 1, 1))
        _zero_at_zero[probe.handle] = not download(batch, values)[:1].view(np.float32).any()
    return _zero_at_zero[probe.handle]
