"""A plan is a pure function, so these tests open no device and use sizes that no test could run."""

from dataclasses import replace

import numpy as np
import pytest

from wgpukernels.inputs.rows import Partition
from wgpukernels.metrics.resolution import resolve_metric
from wgpukernels.metrics.spec import Family
from wgpukernels.metrics.table import METRICS
from wgpukernels.neighbors.plan import (
    SCORE_EVERY_ROW,
    Job,
    count_strips,
    plan_count,
    plan_exact_search,
    search_strips,
)
from wgpukernels.runtime import device
from wgpukernels.runtime.limits import Limits, round_up
from wgpukernels.runtime.tuning.table import Tuning

INT8, EXPANDED, DIRECT, ALL = "int8.wgsl", "normed.wgsl", "plain.wgsl", "every row"
SPLIT = "split.wgsl"


@pytest.fixture(autouse=True)
def no_device(monkeypatch):
    monkeypatch.setattr(device, "_current", None)
    monkeypatch.setattr(device, "_open", lambda _: pytest.fail("a device was opened"))


def job(
    metric="euclidean",
    rows=10**6,
    dim=128,
    *,
    resident=True,
    backend="Vulkan",
    binding=2 << 30,
    dtype="f4",
    **options,
):
    granted = {
        "max-storage-buffer-binding-size": binding,
        "max-buffer-size": binding,
        "max-storage-buffers-per-shader-stage": 8,
        "max-compute-workgroup-storage-size": 16 << 10,
    }
    limits = Limits.of(granted, "DiscreteGPU")
    longest = (limits.page_words if resident else limits.chunk_words) // dim
    bounds = [*range(0, rows, longest if resident else rows), rows]
    spec = resolve_metric(metric, options, [np.zeros((1, dim), dtype)])
    return Job(
        spec, Partition(dim, bounds, longest, resident), limits, Tuning(int8_prefilter=backend == "Vulkan")
    )


def forms(passes):
    return [step.prefilter.tiling.formula.form.part if step.prefilter else ALL for step in passes]


@pytest.mark.parametrize(
    ("given", "queries", "expected"),
    [
        ({}, 10_000, [INT8, EXPANDED, DIRECT, ALL]),
        ({}, 33, [EXPANDED, DIRECT, ALL]),
        ({}, 32, [ALL]),
        ({"dim": 513}, 64, [ALL]),
        ({"dim": 3}, 10_000, [DIRECT, ALL]),
        ({"rows": 1000}, 10_000, [ALL]),
        ({"backend": "Metal"}, 10_000, [EXPANDED, DIRECT, ALL]),
        ({"resident": False}, 10_000, [EXPANDED, DIRECT, ALL]),
        ({"resident": False, "rows": 500_000}, 10_000, [INT8, EXPANDED, DIRECT, ALL]),
        ({"metric": "minkowski", "p": 2}, 10_000, [INT8, EXPANDED, DIRECT, ALL]),
        ({"w": np.ones(128)}, 10_000, [DIRECT, ALL]),
        ({"metric": "dot"}, 10_000, [INT8, EXPANDED, ALL]),
        ({"metric": "cosine"}, 10_000, ["unit_int8.wgsl", "unit.wgsl", ALL]),
        ({"metric": "cosine", "w": np.ones(128)}, 10_000, ["unit.wgsl", ALL]),
        ({"metric": "correlation"}, 10_000, ["centred.wgsl", ALL]),
        ({"metric": "canberra"}, 10_000, [DIRECT, ALL]),
    ],
)
def test_passes(given, queries, expected):
    passes = plan_exact_search(job(**given), queries, 10)
    assert forms(passes) == expected
    assert [step.needs_trial for step in passes] == ["int8" in form for form in expected]


@pytest.mark.parametrize(
    ("given", "queries", "expected"),
    [
        ({}, 10_000, [(INT8, 1), (EXPANDED, 1), (SPLIT, 1), (SPLIT, 2), (SPLIT, 3)]),
        ({}, 100, [(EXPANDED, 1), (SPLIT, 2), (SPLIT, 3)]),
        ({"rows": 2000}, 1000, [(SPLIT, 3)]),
        ({"dim": 3}, 10_000, [(SPLIT, 2)]),
        ({"dim": 8}, 10_000, [(SPLIT, 1), (SPLIT, 2)]),
        ({"metric": "minkowski", "p": 0.5}, 10_000, [(SPLIT, 3)]),
    ],
)
def test_passes_over_wide_rows(given, queries, expected):
    *passes, last = plan_exact_search(job(dtype="f8", **given), queries, 10)
    assert [
        (step.prefilter.tiling.formula.form.part, step.prefilter.tiling.formula.form.parts) for step in passes
    ] == expected
    assert last == SCORE_EVERY_ROW and not passes[-1].prefilter.bounded and not passes[-1].needs_trial


def test_the_family_chooses_and_the_formula_does_not():
    general = job()._replace(metric=replace(METRICS["euclidean"], family=Family.GENERAL))
    assert forms(plan_exact_search(general, 10_000, 10)) == [DIRECT, ALL]
    retuned = replace(
        METRICS["euclidean"], name="other", formula=METRICS["euclidean"].formula._replace(cost=9)
    )
    assert forms(plan_exact_search(job()._replace(metric=retuned), 10_000, 10)) == [
        INT8,
        EXPANDED,
        DIRECT,
        ALL,
    ]


def test_later_ranks_and_a_huge_k_score_every_row():
    assert (
        plan_exact_search(job(), 10_000, 10, continued=True)
        == plan_exact_search(job(), 10_000, 10**5)
        == [SCORE_EVERY_ROW]
    )


@pytest.mark.parametrize("seed", range(40))
def test_blocks_cover_every_pair_once_and_fit_a_binding(seed):
    rng = np.random.default_rng(seed)
    rows, queries, dim, k = (int(2 ** rng.uniform(0, octaves)) for octaves in (23, 13, 11, 9))
    metric, binding = rng.choice(["euclidean", "cosine", "dot", "yule"]), 1 << int(rng.integers(25, 32))
    work = job(metric, rows, dim, resident=bool(seed % 2), binding=binding, dtype="f8" if seed % 3 else "f4")
    searches, counts = plan_exact_search(work, queries, k), plan_count(work, queries)
    assert searches[-1] == counts[-1] == SCORE_EVERY_ROW
    plans = [(step, search_strips(work, step, queries, k)) for step in searches]
    for step, strips in plans + [(step, count_strips(work, step, queries)) for step in counts]:
        assert_consecutive([strip.rows for strip in strips], rows)
        for part, bands, prefilter in strips:
            assert_consecutive(bands, queries)
            assert len(part) <= work.rows.longest and not any(bound in part[1:] for bound in work.rows.bounds)
            if prefilter:
                tiling = prefilter.tiling
                assert round_up(len(part), tiling.tile.width) * tiling.depth(dim) <= work.limits.page_words
                assert step.ranked <= prefilter.groups_in(len(part))
    for _, strips in plans:
        for part, bands, prefilter in strips:
            scores = prefilter.groups_in(len(part)) if prefilter else len(part)
            assert len(bands[0]) * scores <= work.limits.page_words


def assert_consecutive(parts, total):
    assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), total]
