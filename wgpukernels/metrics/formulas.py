"""The formulas that several metrics share, or that take more than a line."""

from .formula import (
    BITS,
    CODE_BYTES,
    CODE_VALUES,
    COSINE_BLOCKS,
    DISTRIBUTION,
    EXACT_PAIRS,
    IN_OCTAVES,
    LABEL,
    ON_SPHERE,
    PLAIN,
    RELATIVE_BLOCKS,
    TRUTH,
    Form,
    Formula,
)

_HAS_HUGE = "(stats & HAS_HUGE) != 0u"
# 0 / 0 comes from two zero rows, which are equal.
_ZERO_IF_UNDEFINED = "nan_as_zero({})"


# The Minkowski family


def minkowski(whole_power: int, *, weighted: bool = False) -> Formula:
    """Powers are taken relative to the pair's largest difference, so none leaves float32's range."""
    term = "fma(w, scaled_power(a - b, peak), sum)" if weighted else "sum + scaled_power(a - b, peak)"
    cost = (8 if whole_power else 32) + weighted
    return Formula(
        PLAIN,
        term,
        "scaled_root(sum, peak)",
        cost,
        blocks=RELATIVE_BLOCKS,
        finds_peak=True,
        whole_power=whole_power,
    )


def euclidean(*, squared: bool = False, weighted: bool = False) -> Formula:
    needed_when = "overflowed(distance, stats) | may_have_underflowed(distance, stats)"
    rescue = minkowski(2, weighted=weighted)._replace(needed_when=needed_when)
    if squared:
        rescue = rescue._replace(finish="unless_degenerate(peak, times_pow2(sum, 2 * scale_exponent(peak)))")
    term = "fma(w * (a - b), a - b, sum)" if weighted else "fma(a - b, a - b, sum)"
    return Formula(
        PLAIN, term, "sum" if squared else "root(sum)", 2 + weighted, blocks=RELATIVE_BLOCKS, rescue=rescue
    )


def cityblock(*, weighted: bool = False) -> Formula:
    term = "fma(w, abs(a - b), sum)" if weighted else "sum + abs(a - b)"
    return Formula(PLAIN, term, cost=2 + weighted, blocks=RELATIVE_BLOCKS)


# Of unit vectors: the squares of their difference, `b`, and of their sum.
HAVERSINE = Formula(
    ON_SPHERE,
    "fma(b, b, sum)",
    "square_tangent(sum, sum1)",
    cost=4,
    more_sums=("fma(fma(2.0, a, b), fma(2.0, a, b), sum)",),
    conclude="central_angle({}, row_stats | column_stats)",
)


# Products

PRODUCT = Formula(PLAIN, "fma(a, b, sum)", cost=1)
# The term of rows packed as int8, four values to a word.
BYTE_PRODUCT = "sum + dot4I8Packed(a, b)"


def inner_product(sign: str = "") -> Formula:
    """With a rescue for sums that overflow. `sign` is WGSL that goes before the result."""
    rescue = Formula(
        PLAIN,
        "sum + shrunk_product(a, b)",
        f"{sign}times_pow2(sum, SHRINK)",
        cost=8,
        needed_when="overflowed(distance, stats)",
    )
    return PRODUCT._replace(finish=f"{sign}sum", rescue=rescue)


def angular(form: Form) -> Formula:
    """One minus the product of unit rows. A row with no direction is zero, so a search finds it at 1.

    A search redoes the nearest pairs by differences, so that equal rows are at 0.
    """
    chord = Formula(
        form,
        "fma(a - b, a - b, sum)",
        "chord_distance(sum, row_stats | column_stats, params.dim)",
        needed_when="is_nearly_parallel(distance, params.dim)",
    )
    return PRODUCT._replace(
        form=form,
        finish="cosine_distance(sum, row_stats | column_stats)",
        blocks=COSINE_BLOCKS,
        search_finish="clamp(1.0 - sum, 0.0, 2.0)",
        search_rescue=chord,
    )


# Estimates from quantized rows


def estimate(finish: str, conclude: str = "{}") -> Formula:
    """`finish` must be linear in a function of wgsl/metrics/lib/estimates.wgsl. {} is its arguments."""
    return PRODUCT._replace(
        form=CODE_VALUES, finish=finish.format("f32(sum), row_stats, column_stats"), conclude=conclude
    )


def in_bytes(estimate: Formula) -> Formula:
    """Give the same estimate with the query as int8, for four products an instruction."""
    form = CODE_BYTES._replace(stats_type=estimate.form.stats_type, stats_words=estimate.form.stats_words)
    return estimate._replace(form=form, accumulate=BYTE_PRODUCT, sum_type="i32")


# Quotients


def quotient(form: Form, above: str, below: str, finish: str = "quotient(sum, sum1)") -> Formula:
    """One sum of terms over another."""
    return Formula(form, f"sum + {above}", finish, 5, (f"sum + {below}",), search_finish=_ZERO_IF_UNDEFINED)


def braycurtis(weight: str = "") -> Formula:
    def rescued(form: Form, terms: tuple[str, str], shrunk: tuple[str, str]) -> Formula:
        plain, rescue = (quotient(form, f"{weight}abs({x})", f"{weight}abs({y})") for x, y in (terms, shrunk))
        return plain._replace(rescue=rescue._replace(needed_when=_HAS_HUGE))

    a, b = "shrunk_value(a)", "shrunk_value(b)"
    wide = rescued(
        EXACT_PAIRS, ("a_minus_b", "a_plus_b"), ("shrunk_sum(a, -b, a_minus_b)", "shrunk_sum(a, b, a_plus_b)")
    )
    return rescued(PLAIN, ("a - b", "a + b"), (f"{a} - {b}", f"{a} + {b}"))._replace(wide=wide)


def canberra(weight: str = "") -> Formula:
    term = f"sum + {weight}canberra_term(a, b, {{}})"
    plain = Formula(PLAIN, term.format("a - b"), cost=8, search_finish=_ZERO_IF_UNDEFINED)
    wide = plain._replace(form=IN_OCTAVES, accumulate=term.format("a_minus_b"))
    rescue = plain._replace(accumulate=f"sum + {weight}huge_canberra_term(a, b)", needed_when=_HAS_HUGE)
    return plain._replace(rescue=rescue, wide=wide)


JENSEN_SHANNON = Formula(
    DISTRIBUTION,
    "sum + jensen_shannon_term(a, b)",
    "jensen_shannon_distance(sum, row_stats | column_stats)",
    cost=40,
    search_finish=_ZERO_IF_UNDEFINED,
)

HAMMING = Formula(
    LABEL,
    "sum + f32(a != b)",
    "nan_if(params.dim == 0u, ratio(u32(sum), params.dim))",
    cost=3,
    search_finish=_ZERO_IF_UNDEFINED,
)
WEIGHTED_HAMMING = quotient(LABEL, "w * f32(a != b)", "w")

# SciPy's dice multiplies values as they are, where its other boolean metrics take non-zero as true.
DICE = quotient(PLAIN, "(a * (1.0 - b) + b * (1.0 - a))", "(a + b)")._replace(
    rescue=quotient(
        PLAIN,
        "(shrunk_product(a, 1.0 - b) + shrunk_product(b, 1.0 - a))",
        "(shrunk_value(a) + shrunk_value(b))",
        "scaled_quotient(sum, sum1, SHRINK - 20)",
    )._replace(needed_when=_HAS_HUGE)
)
# With weights, it counts the places where values differ, and those where neither is zero.
WEIGHTED_DICE = quotient(
    LABEL, "w * f32(a != b)", "w * f32(min(a, b) != 0u)", "quotient(sum, sum + 2.0 * sum1)"
)


# Ratios of the places where two rows are true. `function` is in wgsl/metrics/lib/quotients.wgsl.


def popcount(function: str) -> Formula:
    finish = f"{function}(counted(f32(sum), row_stats, column_stats, params.dim))"
    return Formula(
        BITS, "sum + countOneBits(a & b)", finish, cost=8, sum_type="u32", search_finish=_ZERO_IF_UNDEFINED
    )


# These need no row's own count, so a graph's walk can take them.
BIT_HAMMING = Formula(
    BITS, "sum + countOneBits(a ^ b)", "f32(sum)", 8, sum_type="u32", conclude="quotient({}, f32(params.dim))"
)
BIT_JACCARD = BIT_HAMMING._replace(
    more_sums=("sum + countOneBits(a | b)",), finish="ratio(sum, max(sum1, 1u))", conclude="{}"
)


def weighted_places(function: str) -> Formula:
    both, *others = (f"fma(w, {a} * {b}, sum)" for a in ("a", "(1.0 - a)") for b in ("b", "(1.0 - b)"))
    finish = f"{function}(Places(sum, sum1, sum2, sum3))"
    return Formula(TRUTH, both, finish, 8, tuple(others), search_finish=_ZERO_IF_UNDEFINED)
