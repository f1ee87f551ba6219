"""The metric table. `docs/recipes.md` has the recipe for a new row."""

import math
from dataclasses import replace
from functools import partial

from ..inputs.bits import check_fingerprints
from . import formulas, sparse_formulas
from .formula import CENTRED, PLAIN, UNIT, Formula
from .options import EUCLIDEAN_WEIGHTING, with_exponent, with_variances, with_whitening
from .spec import Family, IndexSupport, MetricSpec, Norm, Weighting
from .sphere import check_places, unit_vectors
from .weighting import by_power, in_the_mean, in_the_norm, masking, relative

# `max` drops NaN, as SciPy's chebyshev does.
_LARGEST_DIFFERENCE = Formula(PLAIN, "max(sum, abs(a - b))", maximum=True)

_EUCLIDEAN = MetricSpec(
    "euclidean",
    formulas.euclidean(),
    aliases=("l2", "euclid", "eu", "e"),
    family=Family.EUCLIDEAN,
    invariance="translation",
    box_bound="distance",
    norm=Norm(2),
    sparse=sparse_formulas.euclidean(),
    weighting=EUCLIDEAN_WEIGHTING,
    index=IndexSupport(
        "quotient(1.0, 1.0 + distance)",
        estimate=formulas.estimate("estimated_square({})", "signed_root({})"),
        bounded="max({}, 0.0)",
    ),
)
_CITYBLOCK = MetricSpec(
    "cityblock",
    formulas.cityblock(),
    aliases=("manhattan", "l1", "cblock", "cb", "c"),
    invariance="translation",
    box_bound="distance",
    norm=Norm(1),
    sparse=sparse_formulas.CITYBLOCK,
    weighting=Weighting(formulas.cityblock(weighted=True), by_power(1)),
)
_CHEBYSHEV = MetricSpec(
    "chebyshev",
    _LARGEST_DIFFERENCE,
    aliases=("chebychev", "cheby", "cheb", "ch"),
    invariance="translation",
    box_bound="distance",
    norm=Norm(math.inf),
    weighting=Weighting(_LARGEST_DIFFERENCE, masking),
)


def _boolean(name: str, *aliases: str) -> MetricSpec:
    weighting = Weighting(formulas.weighted_places(name), relative)
    return MetricSpec(name, formulas.popcount(name), aliases, invariance="truth", weighting=weighting)


_ROWS = (
    MetricSpec(
        "cosine",
        formulas.angular(UNIT),
        aliases=("cos",),
        family=Family.COSINE,
        sparse=sparse_formulas.COSINE,
        invariance="row scale",
        weighting=Weighting(formulas.angular(UNIT), in_the_norm),
        index=IndexSupport(
            "1.0 - distance",
            coincident=2.0**-22,
            estimate=formulas.estimate("1.0 - estimated_product({})"),
            bounded="clamp({}, 0.0, 2.0)",
        ),
    ),
    MetricSpec(
        "correlation",
        formulas.angular(CENTRED),
        aliases=("co",),
        family=Family.ANGULAR,
        invariance="row scale and offset",
        weighting=Weighting(formulas.angular(CENTRED), in_the_mean),
    ),
    _EUCLIDEAN,
    MetricSpec(
        "sqeuclidean",
        formulas.euclidean(squared=True),
        aliases=("sqeuclid", "sqe"),
        family=Family.SQUARED_EUCLIDEAN,
        invariance="translation",
        box_bound="distance",
        norm=Norm(2, squared=True),
        sparse=sparse_formulas.euclidean(squared=True),
        weighting=Weighting(formulas.euclidean(squared=True, weighted=True), by_power(2)),
    ),
    _CITYBLOCK,
    _CHEBYSHEV,
    # `with_exponent` replaces the formula, the norm and the weighting with those for a call's p.
    MetricSpec(
        "minkowski",
        formulas.minkowski(2),
        aliases=("pnorm", "mi", "m"),
        invariance="translation",
        box_bound="distance",
        weighting=Weighting(formulas.minkowski(2, weighted=True), by_power(2)),
        options=("p",),
        configure=partial(with_exponent, {1: _CITYBLOCK, 2: _EUCLIDEAN, math.inf: _CHEBYSHEV}),
    ),
    MetricSpec(
        "seuclidean",
        formulas.euclidean(),
        aliases=("se", "s"),
        invariance="translation",
        box_bound="distance",
        norm=Norm(2),
        options=("V",),
        configure=with_variances,
    ),
    MetricSpec(
        "mahalanobis",
        formulas.euclidean(),
        aliases=("mahal", "mah"),
        family=Family.EUCLIDEAN,
        norm=Norm(2),
        box_bound="distance",
        options=("VI",),
        configure=with_whitening,
    ),
    MetricSpec(
        "haversine",
        formulas.HAVERSINE,
        box_bound="central_angle(least_square_tangent(sum), 0u)",
        check=check_places,
        transform=unit_vectors,
        constants={"inverse_order": 0.5},  # for the stats of rows that are split into floats
    ),
    MetricSpec(
        "dot",
        formulas.inner_product("0.0 - "),
        aliases=("ip",),
        family=Family.INNER_PRODUCT,
        sparse=sparse_formulas.inner_product("0.0 - "),
        index=IndexSupport(
            "(1.0 - distance) * 0.5",
            coincident=None,
            estimate=formulas.estimate("0.0 - estimated_product({})"),
        ),
    ),
    MetricSpec(
        "braycurtis", formulas.braycurtis(), weighting=Weighting(formulas.braycurtis("w * "), relative)
    ),
    MetricSpec("canberra", formulas.canberra(), weighting=Weighting(formulas.canberra("w * "))),
    MetricSpec("jensenshannon", formulas.JENSEN_SHANNON, aliases=("js",), invariance="row scale"),
    MetricSpec(
        "hamming",
        formulas.HAMMING,
        aliases=("matching", "hamm", "ha", "h"),
        invariance="relabelling",
        bool_formula=formulas.BIT_HAMMING,
        weighting=Weighting(formulas.WEIGHTED_HAMMING, relative),
        index=IndexSupport("1.0 - distance", of_bits=formulas.BIT_HAMMING),
    ),
    MetricSpec(
        "dice",
        formulas.DICE,
        bool_formula=formulas.popcount("dice"),
        weighting=Weighting(formulas.WEIGHTED_DICE, relative, "relabelling"),
    ),
    replace(
        _boolean("jaccard", "tanimoto", "jacc", "ja", "j"),
        sparse=sparse_formulas.JACCARD,
        index=IndexSupport("1.0 - distance", of_bits=formulas.BIT_JACCARD),
    ),
    _boolean("rogerstanimoto"),
    _boolean("russellrao"),
    _boolean("sokalsneath"),
    _boolean("yule"),
)

METRICS = {metric.name: metric for metric in _ROWS}
# Aliases that take less than their row does.
STRICT_ALIASES = {"tanimoto": replace(METRICS["jaccard"], check=check_fingerprints)}
