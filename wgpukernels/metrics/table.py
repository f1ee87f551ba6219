"""The metric table. A row says how rows are prepared, how terms accumulate and how a sum is finished."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from ..runtime.limits import ceil_div, round_up


class Tile(NamedTuple):
    """A workgroup of `down` x `across` threads computes `height` x `width` pairs, `step` features a time."""

    height: int
    width: int
    down: int
    across: int
    step: int = 8
    unroll: int = 1  # steps in one turn of the loop; with 2, the stages have fixed addresses


# 8 x 8 pairs a thread where a term is an instruction or two; 4 x 4 where it is many. A rescue shares its
# metric's panels and grid, so the two tiles must cover the same pairs.
LIGHT_TILE = Tile(64, 64, down=8, across=8)
HEAVY_TILE = Tile(64, 64, down=16, across=16)

Form = Literal["plain", "normed", "unit", "centred", "shares", "truth", "bits", "label", "bytes"]
Invariance = Literal["translation", "row scale", "row scale and offset", "relabelling", "truth", "none"]


def packed_words(form: Form, dim: int) -> int:
    return max(ceil_div(dim, {"bits": 32, "bytes": 4}.get(form, 1)), 1)


@dataclass(frozen=True)
class Metric:
    """`accumulate` and `finish` are WGSL expressions; `wgsl/lib/tile_loop.wgsl` shows what they can name."""

    prepare: Form  # see wgsl/pack.wgsl, and wgsl/round.wgsl for "bytes"
    accumulate: str
    finish: str
    invariance: Invariance  # what the host may do to wide input before narrowing it
    cost: int = 2  # time of a term, in multiply-adds, for sizing submissions
    tile: Tile = LIGHT_TILE
    word: str = "f32"
    total: str = "f32"  # the type of `sum`
    blocks: int = 1  # parts that a long row is summed in, to keep within the error bound
    scaled: bool = False  # sweep first for each pair's largest difference, `peak`
    whole_power: int = 0
    maximum: bool = False  # partial sums combine by `max`
    more_sums: tuple[str, ...] = ()  # accumulated beside the first; `finish` calls them sum1, sum2, ...
    weighted: bool = False  # its rows come with a table of columns, and its terms can name the weight `w`
    divides: bool = False  # it calls on wgsl/lib/quotients.wgsl
    rescue: "Metric | None" = None  # redoes the pairs whose sums left float32's range
    needed_when: str = ""  # in a rescue, the WGSL test of the first attempt's `distance` and the `notes`

    @property
    def angular(self) -> bool:
        """Whether it is one minus a product of unit rows."""
        return self.prepare in ("unit", "centred")

    @property
    def terms(self) -> tuple[str, ...]:
        return self.accumulate, *self.more_sums

    @property
    def reads_in_place(self) -> bool:
        """Whether `wgsl/stream.wgsl` can take its rows unprepared."""
        return self.prepare in ("plain", "unit") and not self.weighted

    def depth_for(self, dim: int) -> int:
        """Give the length of a row as packed for the tile loop."""
        return round_up(packed_words(self.prepare, dim), self.tile.step * self.tile.unroll)

    def unrolled_for(self, dim: int) -> "Metric":
        """Long products repay a loop that takes twice as long to compile."""
        return _unrolled(self) if self.cost == 1 and dim >= _SHORTEST_UNROLLED else self

    def blocks_for(self, dim: int) -> int:
        return self.blocks if dim * self.blocks > _SHORT_ROW else 1


@lru_cache
def _unrolled(metric: Metric) -> Metric:
    return replace(metric, tile=metric.tile._replace(unroll=2))


def relative_error(dim: int) -> float:
    """Give the error bound of the Minkowski family, which is also cosine's absolute one."""
    return max(1e-5, dim * 2.0**-25)


# A running sum can lose half an ulp on every term: d * 2^-24 of its value, or d * 2^-25 of a cosine, which
# stays below 1. The bound is d * 2^-25 for all errors together, and its floor of 1e-5 covers short rows.
_RELATIVE_BLOCKS = 3
_COSINE_BLOCKS = 2
_SHORT_ROW = 384
_SHORTEST_UNROLLED = 256


def minkowski(whole_power: int) -> Metric:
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
_HAS_HUGE = "(notes & HAS_HUGE) != 0u"

_SCALED_EUCLIDEAN = replace(
    minkowski(2), needed_when="overflowed(distance, notes) | may_have_underflowed(distance, notes)"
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


def quotient(
    form: Form, above: str, below: str, invariance: Invariance = "none", finish: str = "quotient(sum, sum1)"
) -> Metric:
    """A row for one sum of terms over another."""
    return Metric(
        form,
        f"sum + {above}",
        finish,
        invariance,
        cost=5,
        tile=HEAVY_TILE,
        word="u32" if form == "label" else "f32",
        more_sums=(f"sum + {below}",),
        divides=True,
    )


def braycurtis(weight: str = "") -> Metric:
    a, b = "shrunk_value(a)", "shrunk_value(b)"
    rescue = quotient("plain", f"{weight}abs({a} - {b})", f"{weight}abs({a} + {b})")
    plain = quotient("plain", f"{weight}abs(a - b)", f"{weight}abs(a + b)")
    return replace(plain, rescue=replace(rescue, needed_when=_HAS_HUGE))


def canberra(weight: str = "") -> Metric:
    plain = Metric("plain", f"sum + {weight}canberra_term(a, b)", "sum", "none", 8, HEAVY_TILE, divides=True)
    rescue = replace(plain, accumulate=f"sum + {weight}huge_canberra_term(a, b)", needed_when=_HAS_HUGE)
    return replace(plain, rescue=rescue)


# SciPy's dice multiplies values as they are, where its other boolean metrics take non-zero as true.
_SHRUNK_DICE = quotient(
    "plain",
    "(shrunk_product(a, 1.0 - b) + shrunk_product(b, 1.0 - a))",
    "(shrunk_value(a) + shrunk_value(b))",
    finish="scaled_quotient(sum, sum1, SHRINK - 20)",
)
_DICE = replace(
    quotient("plain", "(a * (1.0 - b) + b * (1.0 - a))", "(a + b)"),
    rescue=replace(_SHRUNK_DICE, needed_when=_HAS_HUGE),
)

# For rows of truth values. Each name is a function in wgsl/lib/quotients.wgsl.
BOOLEAN_METRICS = {
    name: Metric(
        "bits",
        "sum + f32(countOneBits(a & b))",
        f"{name}(counted(sum, row_note, column_note, params.dim))",
        "truth",
        cost=16,
        tile=HEAVY_TILE,
        word="u32",
        divides=True,
    )
    for name in ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
}

_EUCLIDEAN = Metric(
    "plain", _SQUARE, "root(sum)", "translation", blocks=_RELATIVE_BLOCKS, rescue=_SCALED_EUCLIDEAN
)

METRICS = BOOLEAN_METRICS | {
    "euclidean": _EUCLIDEAN,
    # Both are Euclidean once `resolving.py` has weighted the columns, or whitened the rows.
    "seuclidean": _EUCLIDEAN,
    "mahalanobis": _EUCLIDEAN,
    "sqeuclidean": Metric(
        "plain", _SQUARE, "sum", "translation", blocks=_RELATIVE_BLOCKS, rescue=_SCALED_SQEUCLIDEAN
    ),
    "cityblock": Metric("plain", "sum + abs(a - b)", "sum", "translation", blocks=_RELATIVE_BLOCKS),
    # `max` drops NaN, as SciPy's chebyshev does.
    "chebyshev": Metric("plain", "max(sum, abs(a - b))", "sum", "translation", maximum=True),
    "minkowski": minkowski(0),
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
        divides=True,
    ),
    "braycurtis": braycurtis(),
    "canberra": canberra(),
    "dice": _DICE,
    "jensenshannon": Metric(
        "shares",
        "sum + jensen_shannon_term(a, b)",
        "jensen_shannon_distance(sum, row_note | column_note)",
        "row scale",
        cost=40,
        tile=HEAVY_TILE,
        divides=True,
    ),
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
    "jensenshannon": "js",
    "mahalanobis": "mahal mah",
    "seuclidean": "se s",
}
_NAMES = {alias: name for name in METRICS for alias in [name, *_ALIASES.get(name, "").split()]}


def metric_name(metric: object) -> str:
    """Give the table's name for a metric or one of its aliases, in any letter case."""
    if not isinstance(metric, str):
        hint = "; a Python function cannot run on the GPU, so use SciPy for it" if callable(metric) else ""
        raise TypeError(f"metric must be a name, got {type(metric).__name__}{hint}")
    if metric.lower() not in _NAMES:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(sorted(METRICS))}")
    return _NAMES[metric.lower()]
