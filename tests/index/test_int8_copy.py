"""A flat index's int8 copy changes no bit of any result."""

import numpy as np
import pytest

import wgpukernels as wk
from bench.vectors import manifold
from tests.support import assert_nearest, assert_same_hits, filled, gaussian
from wgpukernels.neighbors.prefilter import Prefilter
from wgpukernels.runtime.device import current_device

X, QUERIES = manifold(5000, 43, 0), manifold(70, 43, 1)


@pytest.mark.parametrize(
    ("profile", "metric", "storage"),
    [
        ("native", "cosine", "float32"),
        ("defaults", "dot", "float32"),
        ("tiny", "euclidean", "float32"),
        ("native", "euclidean", "float64"),
    ],
    indirect=["profile"],
)
def test_it_answers_with_the_bits_of_a_scan(profile, tune, launches, metric, storage):
    index = filled("flat", X, metric, storage=storage)
    cases = [
        (place(QUERIES[:count]), allow)
        for count, place in ((1, np.asarray), (5, np.asarray), (3, wk.to_device), (70, np.asarray))
        for allow in (None, index.filter(range(0, 5000, 2)))
    ]
    tune(int8_copy_values=1 << 62)
    expected = [index.search(queries, 5, allow=allow) for queries, allow in cases]
    assert_nearest(expected[2], QUERIES[:5], X, metric)
    for native_products in (False, True):
        tune(int8_prefilter=native_products, int8_copy_values=0)
        launches.clear()
        for (queries, allow), hits in zip(cases, expected, strict=True):
            assert_same_hits(index.search(queries, 5, allow=allow), hits)
    assert launches["int8_stream"]
    if profile.limits.page_words > 1 << 20:
        assert launches["int8_prefilter"] and not launches["stream_pairs"]


def test_it_follows_changes_by_packing_only_the_new_rows(profile, int8_copy, monkeypatch):
    index, live = filled("flat", X[:3000]), np.arange(3000)
    for first, stop in ((3000, 3001), (3001, 3070), (3070, 3072), (3072, 5000)):
        index.remove(gone := index.search(QUERIES[:4], 1).ids[:, 0])
        live = np.append(np.setdiff1d(live, gone), index.add(X[first:stop]))
        queries = np.vstack([QUERIES[:4], X[stop - 1]])
        assert_nearest(index.search(queries, 5), queries, X[live], ids=live)
    index.add(X[0] + 1)
    index.search(X[0], 1)
    index.add(X[0] + 2)
    packed, pack = [], Prefilter.pack
    monkeypatch.setattr(Prefilter, "pack", lambda *args: packed.append(args[2].rows) or pack(*args))
    assert index.search(X[0] + 2, 1).distances == 0
    assert 0 < sum(packed) <= profile.tuning.tile_width


def test_where_the_bound_is_too_loose_a_scan_answers_and_the_copy_rests(int8_copy, launches):
    x = gaussian(4000, 32) + np.float32(1000)
    index = filled("flat", x)
    for first in range(0, 160, 8):
        launches.clear()
        assert_nearest(index.search(x[first : first + 8], 5), x[first : first + 8], x)
        assert first or launches["int8_stream"]
    assert not launches["int8_stream"] and not launches["rescore"]


def test_zero_and_huge_rows_and_bad_queries(int8_copy):
    x = X.copy()
    x[5], x[900] = 0, 1e25
    for metric in ("cosine", "euclidean"):
        index = filled("flat", x, metric)
        assert_nearest(index.search(x[[5, 900, 7]], 4), x[[5, 900, 7]], x, metric)
    with pytest.raises(ValueError, match="row 1 of q holds NaN"):
        index.search(np.stack([x[0], x[0] * np.nan]), 4)


def test_it_is_not_made_when_memory_is_short(open_device, monkeypatch, tune, launches):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(2 * X.nbytes + (1 << 18)))
    open_device()
    tune(int8_prefilter=True, int8_copy_values=0)
    index = filled("flat", X)
    assert_nearest(index.search(QUERIES[:1], 5), QUERIES[:1], X)
    assert not launches["int8_stream"] and current_device().buffers.used_bytes < 1.2 * X.nbytes
