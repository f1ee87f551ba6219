"""The planner of index searches is a pure function, so these tests use sizes that no test could run."""

from itertools import product

import pytest

from tests.conftest import WEBGPU_DEFAULTS
from wgpukernels.index.search.plan import IndexShape, SearchShape, can_share, every_pass, plan_search
from wgpukernels.metrics.resolution import index_metric
from wgpukernels.runtime.limits import Limits
from wgpukernels.runtime.tuning.table import Tuning

DEVICE = Limits.of(WEBGPU_DEFAULTS, "DiscreteGPU"), Tuning(int8_prefilter=True)


def shapes(rows=10**6, dim=128, bits=32, graph=False, queries=1, k=10, ef=64, allowed=None, shared=True):
    index = IndexShape(index_metric("euclidean"), rows, rows, dim, bits, dim * bits // 32, graph)
    return index, SearchShape(
        queries, k, ef, rows if allowed is None else allowed, allowed is not None, shared
    )


def methods(passes):
    return " ".join(each.method.name for each in passes)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"rows": 1000}, "SCAN EXACT"),
        ({}, "INT8_COPY SCAN EXACT"),
        ({"bits": 16}, "SCAN EXACT"),
        ({"allowed": 100_000}, "SCAN EXACT"),
        ({"allowed": 100}, "LISTED EXACT"),
        ({"allowed": 100, "shared": False}, "SCAN EXACT"),
        ({"allowed": 0}, "EXACT"),
        ({"rows": 10**7, "dim": 3}, "TREES SCAN EXACT"),
        ({"rows": 10**7, "dim": 3, "allowed": 9 * 10**6}, "SCAN EXACT"),
        ({"queries": 200, "shared": False}, "INT8_COPY EXACT"),
        ({"queries": 10_000, "shared": False}, "EXACT"),
        ({"k": 2000}, "EXACT"),
        ({"graph": True}, "WALK EXACT"),
        ({"graph": True, "queries": 10_000, "shared": False}, "WALK EXACT"),
        ({"graph": True, "ef": 2000}, "SCAN EXACT"),
        ({"graph": True, "allowed": 500_000}, "WALK EXACT"),
        ({"graph": True, "allowed": 20_000}, "SCAN EXACT"),
        ({"graph": True, "allowed": 100}, "LISTED EXACT"),
    ],
    ids=str,
)
def test_the_passes(case, expected):
    assert methods(plan_search(*shapes(**case), *DEVICE)) == expected


def test_a_filter_widens_the_beam():
    plain, diluted = (plan_search(*shapes(graph=True, allowed=n), *DEVICE)[0].beam for n in (None, 500_000))
    assert plain.width == 64 < diluted.width <= 128 and diluted.enough >= 10


def test_a_search_that_can_be_shared_has_a_pass_that_can():
    for rows, graph, queries, k in product((10, 10**6, 10**10), (False, True), (0, 1, 32, 33), (1, 512, 513)):
        index, search = shapes(rows, graph=graph, queries=queries, k=k)
        is_shared = can_share(index, queries, k, rows, *DEVICE)
        assert is_shared == (rows < 10**10 and 0 < queries <= 32 and k <= 512)
        assert not is_shared or plan_search(index, search, *DEVICE)[-2].method.name in ("WALK", "SCAN")


@pytest.mark.parametrize(("dim", "bits", "graph"), list(product((3, 128), (16, 32), (False, True))))
def test_warming_up_an_empty_index_covers_every_pass_that_it_can_come_to_take(dim, bits, graph):
    warmed = {each.method for each in every_pass(shapes(0, dim, bits, graph)[0], *DEVICE)}
    for rows, queries, allowed, ef in product((10**4, 10**6, 10**8), (1, 99), (None, 9, 5000), (9, 2000)):
        planned = plan_search(*shapes(rows, dim, bits, graph, queries, ef=ef, allowed=allowed), *DEVICE)
        assert {each.method for each in planned} <= warmed
