"""The table of reductions, and running one: the host side of `wgsl/reduction/reduce.wgsl`."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.limits import WORD, ceil_div
from ..runtime.memory.buffers import Span
from ..runtime.memory.transfer import download
from ..runtime.shaders.templates import kernel
from ..runtime.submit.launcher import VALUE_TERMS, Batch
from ..selection.keys import NONE, from_bits, value_of

BLOCK = 8192  # values that become one partial

# A sum that overflows, or a sum of squares or divergences that is this small, is redone on values scaled by
# these powers of two. They bring any float32 input, of any length that the partials allow, back into range.
_SHRINK, _GROW, _TINY = -85, 75, 2.0**-60
_LARGEST_GROWN = 2.0**50  # an epsilon past this would overflow


class Reduction(NamedTuple):
    """`map` is a WGSL expression of the f32 values `a` and `b`, or of `bits`, which is `a` as a word.

    It can also name a - b, which is taken before wide values are rounded: `difference` is scaled by the
    `power`, and `gap` only if that grows it. `same` tells whether the two values are equal.
    """

    map: str
    degree: int = 0  # of a sum, in its inputs; with 0, the largest word is taken instead
    decode: Callable[[int], float] = from_bits
    underflows: bool = False  # a term can be far smaller than its inputs
    power: int = 0  # of two, by which the map scales


SUM = Reduction("shrunk(a)", degree=1)
SQUARES = Reduction("squared(shrunk(grown(a, false)))", degree=2, underflows=True)
SQUARED_DIFFERENCES = Reduction("squared(difference)", degree=2, underflows=True)
DIVERGENCE = Reduction(
    "divergence(grown(a, same), grown(b, same), gap, grown(params.epsilon, false))", degree=1, underflows=True
)
MAX = Reduction("ranking(bits, 0u, NONE)", decode=value_of)
MIN = Reduction("ranking(bits, NONE, NONE)", decode=lambda word: value_of(word ^ NONE))
LARGEST_DIFFERENCE = Reduction("magnitude(difference)")


class Feed(NamedTuple):
    """`pieces` gives runs of values, one or two of equal length at a time, and may be called again."""

    pieces: Callable[[], Iterable[Sequence[Span]]]
    partials: int  # the blocks in all the pieces, counting each piece's last as whole
    dtypes: tuple[str, ...] = ()  # of two arrays that are not both float32, as NumPy's codes

    @classmethod
    def of(cls, pieces: list[list[Span]]) -> "Feed":
        """For values that are on the device already."""
        return cls(pieces.copy, sum(ceil_div(spans[0].words, BLOCK) for spans in pieces))


def reduce(batch: Batch, reduction: Reduction, feed: Feed, epsilon: float = 0.0) -> float:
    """The result is scaled back in float64, so it may lie outside float32's range."""

    def attempt(power: int) -> float:
        word = _fold(batch, reduction._replace(power=power), feed, epsilon)
        return math.ldexp(reduction.decode(word), -power * reduction.degree)

    result = attempt(0)
    if reduction.degree and not math.isfinite(result):
        return attempt(_SHRINK)
    return attempt(_GROW) if reduction.underflows and result < _TINY and epsilon < _LARGEST_GROWN else result


def _fold(batch: Batch, reduction: Reduction, feed: Feed, epsilon: float) -> int:
    partials, done = batch.scratch(feed.partials), 0
    for spans in feed.pieces():
        done += _launch(batch, reduction, spans, partials._replace(offset=done), epsilon, feed.dtypes)
        if feed.partials > 1:  # the device starts while more is recorded
            batch.submit()
    while partials.words > 1:
        source, partials = partials, batch.scratch(ceil_div(partials.words, BLOCK))
        _launch(batch, reduction._replace(map="bits", power=0), [source], partials, epsilon)
    return int(download(batch, partials)[0])


def _launch(
    batch: Batch,
    reduction: Reduction,
    spans: Sequence[Span],
    partials: Span,
    epsilon: float,
    dtypes: tuple[str, ...] = (),
) -> int:
    first, second = spans[0], spans[-1]
    count = first.words * WORD // np.dtype(dtypes[0]).itemsize if dtypes else first.words
    groups, aligned = ceil_div(count, BLOCK), not (dtypes or (first.offset | second.offset) % 4)
    formula, degree, _, _, power = reduction
    inputs = {name: span.buffer for name, span in zip(("first", "second"), spans, strict=False)}
    batch.launch(
        kernel(
            "reduction/reduce",
            map=formula,
            adds=degree > 0,
            power=power,
            inputs=len(spans),
            aligned=aligned,
            dtypes=dtypes,
        ),
        {**inputs, "partials": partials.buffer},
        groups=groups,
        group_terms=BLOCK * VALUE_TERMS,
        params={
            "epsilon": epsilon,
            "count": count,
            "first_offset": first.offset,
            "second_offset": second.offset,
            "first_partial": partials.offset,
        },
    )
    return groups
