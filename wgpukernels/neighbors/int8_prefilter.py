"""Prefiltering by rows quantized to int8: the host side of `wgsl/neighbors/int8_*.wgsl`."""

from ..metrics.formula import Form, Formula
from ..metrics.formulas import BYTE_PRODUCT
from ..metrics.spec import Family, MetricSpec
from ..runtime.limits import Limits
from ..runtime.tuning.table import Tuning
from ..tiles.tile_loop import TileLoop
from .prefilter import Prefilter

_INT8 = Form("int8.wgsl", "u32", per_word=4, stats_type="Quantized", stats_words=4)
_PRODUCT = Formula(_INT8, BYTE_PRODUCT, "f32(sum) * column_stats.step * -row_stats.step", sum_type="i32")
_EXPANSION = _PRODUCT._replace(
    finish="fma(f32(sum) * column_stats.step, -2.0 * row_stats.step, column_stats.square)"
)

# Each family's formula, and its lower bound for a group.
_BOUNDS = {
    Family.EUCLIDEAN: (_EXPANSION, "apart"),
    Family.SQUARED_EUCLIDEAN: (_EXPANSION, "apart * apart"),
    Family.INNER_PRODUCT: (_PRODUCT, "least - product_error(query, worst)"),
    # Between unit rows, the cosine distance is half the squared one.
    Family.COSINE: (
        _EXPANSION._replace(form=_INT8._replace(part="unit_int8.wgsl")),
        "0.5 * apart * apart - params.slack",
    ),
}


def int8_prefilter(limits: Limits, tuning: Tuning, metric: MetricSpec, dim: int) -> Prefilter | None:
    if metric.family not in _BOUNDS:
        return None
    formula, conclude = _BOUNDS[metric.family]
    return Prefilter(
        TileLoop.of(tuning, formula, dim).on_matrix_units(limits, tuning, dim),
        conclude,
        True,
        {},
        "neighbors/int8_prefilter",
        "neighbors/int8_stream",
    )
