"""The metric table. A row says how rows are prepared, how terms accumulate and how a sum is finished."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

from ..runtime.limits import round_up


class Tile(NamedTuple):
    """A workgroup of `down` x `across` threads computes `height` x `width` pairs, `step` features a time."""

    height: int
    width: int
    down: int
    across: int
    step: int = 8


# 8 x 8 pairs a thread where a term is an instruction or two; 4 x 4 where it is many. A rescue shares its
# metric's panels and grid, so the two tiles must cover the same pairs.
LIGHT_TILE = Tile(64, 64, down=8, across=8)
HEAVY_TILE = Tile(64, 64, down=16, across=16)

Form = Literal["plain", "normed", "unit", "centred", "truth", "label"]
Invariance = Literal["translation", "row scale", "row scale and offset", "relabelling", "truth", "none"]


@dataclass(frozen=True)
class Metric:
    """`accumulate` and `finish` are WGSL expressions; `wgsl/lib/tile_loop.wgsl` shows what they can name."""

    prepare: Form  # see wgsl/pack.wgsl
    accumulate: str
    finish: str
    invariance: Invariance  # what the host may do to wide input before narrowing it
    cost: int = 2  # time of a term, in multiply-adds, for sizing submissions
    tile: Tile = LIGHT_TILE
    word: str = "f32"
    blocks: int = 1  # parts that a long row is summed in, to keep within the error bound
    scaled: bool = False  # sweep first for each pair's largest difference, `peak`
    whole_power: int = 0
    maximum: bool = False  # partial sums combine by `max`
    rescue: "Metric | None" = None  # redoes the pairs whose sums left float32's range
    needed_when: str = ""  # in a rescue, the WGSL test of the first attempt's `distance` and the `notes`

    @property
    def angular(self) -> bool:
        """Whether it is one minus a product of unit rows."""
        return self.prepare in ("unit", "centred")

    def depth_for(self, dim: int) -> int:
        """Give the length of a row as packed for the tile loop."""
        return round_up(max(dim, 1), self.tile.step)

    def blocks_for(self, dim: int) -> int:
        return self.blocks if dim * self.blocks > _SHORT_ROW else 1


# A running sum can lose half an ulp on every term: d * 2^-24 of its value, or d * 2^-25 of a cosine, which
# stays below 1. The bound is d * 2^-25 for all errors together, and its floor of 1e-5 covers short rows.
_RELATIVE_BLOCKS = 3
_COSINE_BLOCKS = 2
_SHORT_ROW = 384


def _minkowski(whole_power: int) -> Metric:
    return Metric(
        "plain",
        "sum + scaled_power(a - b, peak)",
        "scaled_root(sum, peak)",
        "translation",
        cost=8 if whole_power else 32,
        tile=HEAVY_TILE,
        blocks=_RELATIVE_BLOCKS,
        scaled=True,
        whole_power=whole_power,
    )


_PRODUCT = "fma(a, b, sum)"
_SQUARE = "fma(a - b, a - b, sum)"
_COSINE = "cosine_distance(sum, row_note | column_note)"
_JACCARD = "jaccard_distance(u32(sum), noted_number(row_note) + noted_number(column_note))"

_SCALED_EUCLIDEAN = replace(
    _minkowski(2), needed_when="overflowed(distance, notes) | may_have_underflowed(distance, notes)"
)
_SCALED_SQEUCLIDEAN = replace(
    _SCALED_EUCLIDEAN, finish="unless_degenerate(peak, times_pow2(sum, 2 * scale_exponent(peak)))"
)
_SHRUNK_DOT = Metric(
    "plain",
    "sum + shrunk_product(a, b)",
    "0.0 - times_pow2(sum, SHRINK)",
    "none",
    tile=HEAVY_TILE,
    needed_when="overflowed(distance, notes)",
)

METRICS = {
    "euclidean": Metric(
        "plain", _SQUARE, "root(sum)", "translation", blocks=_RELATIVE_BLOCKS, rescue=_SCALED_EUCLIDEAN
    ),
    "sqeuclidean": Metric(
        "plain", _SQUARE, "sum", "translation", blocks=_RELATIVE_BLOCKS, rescue=_SCALED_SQEUCLIDEAN
    ),
    "cityblock": Metric("plain", "sum + abs(a - b)", "sum", "translation", blocks=_RELATIVE_BLOCKS),
    # `max` drops NaN, as SciPy's chebyshev does.
    "chebyshev": Metric("plain", "max(sum, abs(a - b))", "sum", "translation", maximum=True),
    "minkowski": _minkowski(0),
    "cosine": Metric("unit", _PRODUCT, _COSINE, "row scale", cost=1, blocks=_COSINE_BLOCKS),
    "correlation": Metric(
        "centred", _PRODUCT, _COSINE, "row scale and offset", cost=1, blocks=_COSINE_BLOCKS
    ),
    "hamming": Metric(
        "label",
        "sum + f32(a != b)",
        "ratio(u32(sum), params.dim, from_bits(NAN_BITS))",
        "relabelling",
        cost=3,
        word="u32",
    ),
    "jaccard": Metric("truth", _PRODUCT, _JACCARD, "truth", cost=1),
    "dot": Metric("plain", _PRODUCT, "0.0 - sum", "none", cost=1, rescue=_SHRUNK_DOT),
}

_ALIASES = {
    "euclidean": "l2 euclid eu e",
    "sqeuclidean": "sqeuclid sqe",
    "cityblock": "manhattan l1 cblock cb c",
    "chebyshev": "chebychev cheby cheb ch",
    "minkowski": "pnorm mi m",
    "cosine": "cos",
    "correlation": "co",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
}
_NAMES = {alias: name for name in METRICS for alias in [name, *_ALIASES.get(name, "").split()]}

_MINKOWSKI_SHORTCUTS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}
# Scaled differences are below 4, and 4^32 times the longest row still fits float32.
_MAX_WHOLE_POWER = 32
# Past these, p no longer changes a float32 result.
_P_RANGE = (1e-30, 1e30)


def metric_name(metric: object) -> str:
    """Give the table's name for a metric or one of its aliases, in any letter case."""
    if not isinstance(metric, str):
        hint = "; a Python function cannot run on the GPU, so use SciPy for it" if callable(metric) else ""
        raise TypeError(f"metric must be a name, got {type(metric).__name__}{hint}")
    if metric.lower() not in _NAMES:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    return _NAMES[metric.lower()]


def resolve_metric(metric: object, options: dict[str, Any]) -> tuple[Metric, float]:
    """Give the row that computes a metric with these keyword options, and its exponent p."""
    name = metric_name(metric)
    for option, value in options.items():
        if not (option == "p" and name == "minkowski") and not (option == "w" and value is None):
            raise TypeError(f"metric {name!r} takes no argument {option!r}")
    if name != "minkowski":
        return METRICS[name], 0.0
    p = options.get("p", 2)
    if not isinstance(p, Real):
        raise TypeError(f"p must be a number, got {type(p).__name__}")
    p = float(p)
    if not p > 0:
        raise ValueError(f"p must be greater than 0, got {p}")
    if p in _MINKOWSKI_SHORTCUTS:
        return METRICS[_MINKOWSKI_SHORTCUTS[p]], p
    if p.is_integer() and p <= _MAX_WHOLE_POWER:
        return _minkowski(int(p)), p
    return METRICS[name], min(max(p, _P_RANGE[0]), _P_RANGE[1])
