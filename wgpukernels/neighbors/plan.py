"""Choosing an exact search's passes, and cutting each into strips. Nothing here touches a device."""

from typing import NamedTuple

from ..inputs.rows import Partition
from ..metrics.formula import ONE_FLOAT, THREE_FLOATS, TWO_FLOATS
from ..metrics.spec import MetricSpec
from ..runtime.limits import Limits, split
from ..runtime.tuning.table import Tuning
from ..selection.lists import most_scores
from ..tiles.streaming import Stream
from .int8_prefilter import int8_prefilter
from .prefilter import Prefilter, float32_prefilters, unbounded_prefilter


class Job(NamedTuple):
    """What a plan depends on, apart from the queries."""

    metric: MetricSpec
    rows: Partition
    limits: Limits
    tuning: Tuning

    def stream(self) -> Stream:
        return Stream(self.limits, self.tuning, self.metric.search_formula, self.metric.params, self.rows.dim)


class ExactPass(NamedTuple):
    """One sweep of the rows. With no prefilter it scores every row, and so proves every query's answer."""

    prefilter: Prefilter | None = None
    ranked: int = 0  # the groups that are ranked for each query; all but the last are rescored
    fewest_queries: int = 0  # it is skipped if fewer are left
    pruned: bool = False  # it walks k-d trees, and gives up a query that takes too long
    needs_trial: bool = False  # it is skipped if it leaves too many of a sample of the queries unproven

    @property
    def candidates(self) -> int:
        """A query's entries after rescoring: those groups' rows, and one for the rows left out."""
        assert self.prefilter
        return (self.ranked - 1) * self.prefilter.group_rows + 1


SCORE_EVERY_ROW = ExactPass()
WALK_TREES = ExactPass(pruned=True, needs_trial=True)

# One thread sorts a query's hits, within `LOOP_BUDGET`.
MOST_TREE_HITS = 2048
# The most hits that a query may have on average, if a radius search is not to count them first.
USUAL_HITS = 64
_LEAST_TREE_STEPS = 1024
_REMEMBERED_QUERIES = 32


class Strip(NamedTuple):
    """A chunk of rows, with the bands of queries that meet it in one launch each."""

    rows: range
    bands: list[range]
    prefilter: Prefilter | None


def unproven_share(before: float, queries: int, unproven: int) -> float:
    """Bring up to date the share of its recent queries that a pass has left unproven."""
    return before + queries / (queries + _REMEMBERED_QUERIES) * (unproven / queries - before)


def suits_trees(metric: MetricSpec, tuning: Tuning, rows: int, dim: int) -> bool:
    return bool(metric.box_bound) and dim <= tuning.tree_dim and rows >= max(tuning.tree_rows, 1)


def prunes(job: Job, queries: int, demand: int, k: int) -> bool:
    """Tell whether to try k-d trees for `queries` at a time, which would serve `demand` queries in all."""
    tuning, rows, dim = job.tuning, job.rows.rows, job.rows.dim
    # The longer the rows, the likelier a trial is to fail, so the smaller a share of the work it must be.
    caution = 2 ** min(0.75 * max(dim - 4, 0), 6)
    repays = demand >= max(tuning.tree_queries, 1) and demand * rows >= tuning.tree_pairs * caution
    fits = k <= MOST_TREE_HITS and 2 * k * k.bit_length() <= most_tree_steps(job, queries)
    return (
        suits_trees(job.metric, tuning, rows, dim)
        and repays
        and fits
        and queries * rows >= tuning.kept_tree_pairs
    )


def most_tree_steps(job: Job, queries: int) -> int:
    """Past these, a scan would serve a query sooner."""
    tuning, rows = job.tuning, job.rows.rows
    affordable = min(rows // tuning.tree_rows_per_step, queries * rows // tuning.tree_pairs_per_step)
    return min(max(affordable, _LEAST_TREE_STEPS), job.limits.divergent_turns)


def plan_exact_search(
    job: Job,
    queries: int,
    k: int,
    *,
    continued: bool = False,
    expected: int | None = None,
    tree_demand: int = 0,
    expects_copies: bool = False,
) -> list[ExactPass]:
    """Give the passes to try in turn, each for the queries that those before it left unproven.

    A search is `continued` if it wants the ranks after some entry, which a prefilter cannot find. One within
    a radius may have far fewer hits `expected` than `k`. Trees would serve `tree_demand` queries in all.
    If it `expects_copies`, many tied rows need no scan. The last places may then vary among rows that are
    tied within rounding, as they always may under a Minkowski metric.
    """
    tuning, dim = job.tuning, job.rows.dim
    fewest = tuning.fewest_tiled(dim)
    passes = [WALK_TREES] if not continued and prunes(job, queries, tree_demand, k) else []
    if continued or queries < fewest:
        return [*passes, SCORE_EVERY_ROW]
    passes += _int8_passes(job, queries, min(k, USUAL_HITS) if expected else k, min(k, expected or k))
    prefilters = _prefilters(job, queries)
    repays_trials = queries >= tuning.trial_queries and queries * job.rows.rows * dim >= tuning.trial_terms
    trials = (job.metric.is_wide or expects_copies) and repays_trials
    if expects_copies and prefilters and prefilters[-1].bounded and not job.metric.is_wide:
        prefilters.append(unbounded_prefilter(tuning, job.metric, dim))
    if not trials:  # where products fail, one float a value seldom does much better
        prefilters[1:] = [each for each in prefilters[1:] if each.tiling.formula.form != ONE_FLOAT]
    for prefilter in prefilters:
        ranked = prefilter.ranked_for(k)
        if min(_most_rows(job, prefilter), job.rows.rows) >= tuning.prefilter_rows_per_group * ranked:
            passes.append(ExactPass(prefilter, ranked, fewest, needs_trial=trials and prefilter.bounded))
    return [*passes, SCORE_EVERY_ROW]


def every_exact_pass(job: Job) -> list[ExactPass]:
    """Give each pass that a search of rows like these may take, however many they become."""
    rows, many = 1 << 24, 1 << 40
    grown = job._replace(rows=Partition(job.rows.dim, [0, rows], rows, resident=True))
    return plan_exact_search(grown, many, 1, tree_demand=many)


def _prefilters(job: Job, queries: int, *, counting: bool = False) -> list[Prefilter]:
    dim = job.rows.dim
    prefilters = [
        each
        for each in float32_prefilters(job.limits, job.tuning, job.metric, dim, counting=counting)
        if each.tiling.fits(job.limits, dim)
    ]
    small = job.metric.is_wide and queries * job.rows.rows * dim < job.tuning.rounding_terms
    return prefilters[-1:] if small else prefilters


def _most_rows(job: Job, prefilter: Prefilter) -> int:
    return job.stream().most_rows(prefilter.most_rows(job.limits, job.rows.dim))


def _int8_passes(job: Job, queries: int, k: int, expected: int) -> list[ExactPass]:
    """One pass, if the search is large enough to gain by it. How tight its bound is depends on the data.

    It has room for `k` hits, and its cost follows the `expected` ones.
    """
    tuning, rows, dim = job.tuning, job.rows, job.rows.dim
    large = (
        queries >= tuning.int8_queries
        and dim >= tuning.int8_dim
        and queries * rows.rows * dim >= tuning.int8_terms
    )
    prefilter = int8_prefilter(job.limits, tuning, job.metric, dim) if large else None
    if not (prefilter and prefilter.tiling.multiplies_bytes_fast(tuning)):
        return []
    parts = rows.parts(prefilter.most_rows(job.limits, dim))
    if len(parts) > 1 and not rows.resident:  # the trial and every pass would upload them again
        return []
    affordable = min(max(map(len, parts), default=0) // tuning.int8_rows_per_group, tuning.most_selected)
    if affordable < prefilter.ranked_for(expected + expected // 2):
        return []
    return [ExactPass(prefilter, int8_ranked(prefilter, k, dim, affordable), needs_trial=True)]


def int8_ranked(prefilter: Prefilter, k: int, dim: int, affordable: int) -> int:
    """The longer the rows, the more alike their distances, and the more of them fall within the bound."""
    return max(min(k * (2 + dim // 128) + 16, affordable), prefilter.ranked_for(k))


def _most_selected_scores(job: Job, k: int, length: int) -> int:
    return min(most_scores(job.limits, job.tuning, k, length), job.limits.chunk_words)


def prefiltered_strip(job: Job, step: ExactPass, queries: int, part: range) -> Strip:
    assert step.prefilter
    groups = step.prefilter.groups_in(len(part))
    most = min(
        _most_selected_scores(job, step.ranked, groups) // groups,
        job.limits.chunk_words // (4 * step.candidates),
    )
    return Strip(part, _tiled_bands(job, step.prefilter, queries, len(part), most), step.prefilter)


def search_strips(job: Job, step: ExactPass, queries: int, k: int) -> list[Strip]:
    limits, stream, prefilter = job.limits, job.stream(), step.prefilter

    def strip(part: range) -> Strip:
        rows = len(part)
        # A short part, such as the end of a page, is scored whole.
        if (
            prefilter
            and 2 * rows >= max(job.tuning.prefilter_rows_per_group, 2 * prefilter.group_rows) * step.ranked
        ):
            return prefiltered_strip(job, step, queries, part)
        return Strip(part, stream.bands(queries, rows, _most_selected_scores(job, k, rows)), None)

    if prefilter:
        return [strip(part) for part in job.rows.parts(_most_rows(job, prefilter))]
    return [strip(part) for part in stream.parts(job.rows, queries, limits.chunk_words // 2)]


def plan_count(job: Job, queries: int, *, coarse: bool = False) -> list[ExactPass]:
    """Give the passes that count the rows within a radius. Each runs if the one before cannot be trusted.

    The radius is `coarse` if rounding wide rows to float32 adds few rows to a count.
    """
    # Neither a user's formula nor an estimate has an error bound by which to widen the radius.
    if (
        queries < job.tuning.fewest_tiled(job.rows.dim)
        or job.metric.formula.user_code
        or job.metric.estimates
    ):
        return [SCORE_EVERY_ROW]
    prefilters = _prefilters(job, queries, counting=True)
    tight = prefilters[-1:]
    if job.metric.is_wide:
        enough = (ONE_FLOAT, TWO_FLOATS, THREE_FLOATS)[not coarse :]
        tight = [each for each in prefilters if each.tiling.formula.form in enough][:1]
    return [*map(ExactPass, tight), SCORE_EVERY_ROW]


def count_strips(job: Job, step: ExactPass, queries: int) -> list[Strip]:
    if prefilter := step.prefilter:
        parts = job.rows.parts(prefilter.most_rows(job.limits, job.rows.dim))
        return [
            Strip(part, _tiled_bands(job, prefilter, queries, len(part), queries), prefilter)
            for part in parts
        ]
    stream = job.stream()
    parts = stream.parts(job.rows, queries, stream.block_pairs)
    return [Strip(part, stream.bands(queries, len(part), stream.block_pairs), None) for part in parts]


def _tiled_bands(job: Job, prefilter: Prefilter, queries: int, rows: int, most: int) -> list[range]:
    dim, height = job.rows.dim, prefilter.tiling.tile.height * prefilter.tiling.patch[0]
    by_time = prefilter.tiling.block_pairs(job.limits, dim) // rows
    most = min(most, by_time, prefilter.most_packed(job.limits, dim))
    return split(range(queries), most, height if most >= height else 1)
