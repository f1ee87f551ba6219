"""What a kernel computes for one pair of rows: how each row is prepared, the terms, and the last step."""

from typing import Any, NamedTuple

from ..runtime.limits import ceil_div, round_up


class Form(NamedTuple):
    """How `wgsl/tiles/pack.wgsl` prepares a row."""

    part: str  # a file in wgsl/tiles/lib/forms/
    word_type: str = "f32"
    per_word: int = 1  # features
    stats_type: str = "u32"
    stats_words: int = 1
    takes_factors: bool = False  # with `w=`, it multiplies each value by its factor: see weighting.py
    in_place_part: str = ""  # a file in wgsl/tiles/lib/stream/ that reads such rows without packing them
    parts: int = 1  # the words that a value is taken apart into
    join: str = ""  # for several parts, the functions of wgsl/metrics/lib/joins.wgsl that give `a` and `b`
    joins_pairs: bool = False  # its terms can also name `a_minus_b` and `a_plus_b`, which are exact
    grid_step: str = ""  # if it can be written `in_halves`, WGSL for the step of a row whose stats are {}
    halves_part: str = ""  # the file that writes it `in_halves`, if `part` cannot
    in_halves: bool = False  # each value is written as three float16s: see halves.py

    @property
    def has_trailer(self) -> bool:
        """Whether its stats are the trailer of a rotated or quantized row."""
        return self.stats_type in ("vec4u", "LongTrailer")

    @property
    def flag_word(self) -> str:
        """WGSL that follows a row's stats, to give the word with its flags."""
        return ".x" if self.has_trailer else ""

    @property
    def value_words(self) -> int:
        """The room for a value's parts."""
        return 1 << (self.parts - 1).bit_length()

    def words(self, dim: int) -> int:
        if self.in_halves:  # 32 features are written together
            return round_up(max(dim, 1), 32) * 3 // 2
        return max(ceil_div(dim, self.per_word), 1) * self.value_words

    def each_part(self, pattern: str) -> list[str]:
        return [pattern.format(part) for part in range(self.parts)]


PLAIN = Form("plain.wgsl", takes_factors=True, in_place_part="plain_rows.wgsl")
_UNIT_STEP = "(1.0 / MOST_STEPS)"
UNIT = Form("unit.wgsl", takes_factors=True, in_place_part="unit_rows.wgsl", grid_step=_UNIT_STEP)
CENTRED = Form("centred.wgsl", takes_factors=True, grid_step=_UNIT_STEP)
DISTRIBUTION = Form("distribution.wgsl")
TRUTH = Form("truth.wgsl")
BITS = Form("bits.wgsl", "u32", per_word=32)
PACKED_BITS = BITS._replace(part="packed_bits.wgsl", in_place_part="bit_rows.wgsl")
LABEL = Form("label.wgsl", "u32")
WIDE_LABEL = Form("wide_label.wgsl", "u32", parts=2, join="labels")
# Wide rows for a formula of `a - b`: to 24 bits, to 48, and exactly.
ONE_FLOAT = PLAIN._replace(part="split.wgsl")
TWO_FLOATS = ONE_FLOAT._replace(parts=2, join="two_floats")
THREE_FLOATS = ONE_FLOAT._replace(parts=3, join="three_floats")
ON_SPHERE = THREE_FLOATS._replace(join="on_sphere")
# Wide rows for a formula that also names the values. In octaves, a power of two brings each pair near 1.
EXACT_PAIRS = THREE_FLOATS._replace(join="exact_pairs", joins_pairs=True)
IN_OCTAVES = Form("octaves.wgsl", parts=4, join="in_octaves", joins_pairs=True)
# For estimates from quantized rows: as floats, and as bytes.
CODE_VALUES = Form("code_values.wgsl", stats_type="vec4u", stats_words=4, in_place_part="code_rows.wgsl")
CODE_BYTES = Form("codes.wgsl", "u32", per_word=4, stats_type="vec4u", stats_words=4)

# A running sum can lose half an ulp on every term: d * 2^-24 of its value, or d * 2^-25 of a cosine, which
# stays below 1. The bound is d * 2^-25 for all errors together, so long rows are summed in this many blocks.
RELATIVE_BLOCKS = 3
COSINE_BLOCKS = 2


class Formula(NamedTuple):
    """The strings are WGSL expressions, which may call the functions in `wgsl/metrics/lib/`.

    `accumulate` adds one feature's term to `sum`, from the two rows' words `a` and `b`. Rows are padded with
    zeros, which must add nothing. `finish` gives the distance from `sum`, and may also name `params.dim`,
    `row_stats`, `column_stats` and the metric's constants.
    """

    form: Form
    accumulate: str
    finish: str = "sum"
    cost: int = 2  # the time of a word's term, in multiply-adds; it sizes submissions and chooses the tile
    more_sums: tuple[str, ...] = ()  # up to three; `finish` calls them sum1, sum2 and sum3
    sum_type: str = "f32"
    maximum: bool = False  # partial sums combine by `max`
    blocks: int = 1  # a long row's first sum is added up in this many parts, to keep its error small
    finds_peak: bool = False  # a first sweep finds the pair's largest difference, `peak`
    whole_power: int = 0  # of `scaled_power`; with 0 it is the constant `p`
    weighted: bool = False  # its terms can name the feature's weight, `w`
    # A last step that never falls as {}, which is `finish`, rises. A prefilter defers it.
    conclude: str = "{}"
    search_finish: str = "{}"  # replaces `finish` in searches, which cannot rank NaN; {} stands for `finish`
    rescue: "Formula | None" = None  # redoes the pairs whose sums left float32's range
    needed_when: str = ""  # in a rescue, the test of the last attempt's `distance` and both rows' `stats`
    search_rescue: "Formula | None" = None  # replaces `rescue` in searches
    wide: "Formula | None" = None  # replaces this one for rows that float32 would round
    skips_padding: bool = False  # for a term that zeros do not make zero
    # A user's functions. Kernels then keep their bounds checks, and searches leave NaN distances out.
    user_code: str = ""

    @property
    def terms(self) -> tuple[str, ...]:
        return self.accumulate, *self.more_sums

    @property
    def sums(self) -> range:
        return range(1 + len(self.more_sums))

    @property
    def attempts(self) -> "tuple[Formula, ...]":
        """Itself, and each rescue in turn."""
        return self, *(self.rescue.attempts if self.rescue else ())

    def throughout(self, **changes: Any) -> "Formula":
        """Change fields of this formula and of all those that can replace it."""
        rescue, search_rescue, wide = (
            each and each.throughout(**changes) for each in (self.rescue, self.search_rescue, self.wide)
        )
        return self._replace(**changes, rescue=rescue, search_rescue=search_rescue, wide=wide)

    @property
    def in_place_part(self) -> str:
        """How the streaming loop reads its rows where they lie, if it can."""
        return "" if self.weighted else self.form.in_place_part

    @property
    def rescales_in_place(self) -> bool:
        return self.in_place_part == UNIT.in_place_part


def relative_error(dim: int) -> float:
    """Give the error bound of the Minkowski family, which is also cosine's absolute one."""
    return max(1e-5, dim * 2.0**-25)


def slack(dim: int) -> float:
    """Bound the error of a.b as a share of |a||b|, and of |a|² + |b|² - 2a.b as a share of |a|² + |b|².

    A sum of d products is off by at most d * 2^-24 of the sum of their magnitudes. The norms and the
    rescoring sum in eight or more parts, which adds under half as much. The rest covers single roundings,
    with those of wide rows to float32.
    """
    return (1.5 * dim + 96) * 2.0**-24
