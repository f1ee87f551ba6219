"""`allow`, `exclude` and `Filter`, for all queries or for each."""

import pickle

import numpy as np
import pandas as pd
import pytest

import wgpukernels as wk
from tests.support import (
    KINDS,
    assert_nearest,
    assert_same_hits,
    cone,
    filled,
    fingerprints,
    gaussian,
    nearest,
    recall,
)
from wgpukernels.index.ids import bitsets
from wgpukernels.index.ids.lookup import Lookup

X, QUERIES = gaussian(5000, 12), gaussian(6, 12, 1)
IDS = np.random.default_rng(0).integers(0, 2**63 - 1, len(X))


def hashed(kind, rows=5000):
    index = KINDS[kind](12)
    index.add(X[:rows], IDS[:rows])
    return index


def assert_among(found, queries, rows):
    rows = np.unique(np.asarray(rows, int))
    assert_nearest(found, queries, X[rows], ids=IDS[rows])


@pytest.mark.parametrize(("kind", "prepared"), [("flat", False), ("flat", True), ("hnsw", True)])
def test_any_mix_of_allow_and_exclude(profile, kind, prepared):
    index, order = hashed(kind, 3000), np.random.default_rng(1).permutation(3000)
    index.remove(IDS[order[:100]])
    nearby = np.unique(nearest(QUERIES, X[:3000], 5))
    for allow in (None, order[:0], order[95:103], order[:700], order[:2800]):
        for exclude in (order[:0], nearby[:1], nearby, order[300:2000]):
            given = {
                "allow": allow if allow is None else [-1, 7, *IDS[allow]],
                "exclude": [*IDS[exclude], -1, 7],
            }
            options = {"allow": index.filter(**given)} if prepared else given
            wide = {"ef": 1000} if kind == "hnsw" else {}
            rows = np.setdiff1d(order if allow is None else allow, [*exclude, *order[:100]])
            assert_among(index.search(QUERIES, 7, **options, **wide), QUERIES, rows)


@pytest.mark.parametrize(("kind", "place"), [("flat", wk.to_device), ("hnsw", np.asarray)])
def test_each_query_gets_what_it_would_alone(profile, tune, kind, place):
    tune(scanned_rows_per_place=0)
    index, queries = hashed(kind, 3000), gaussian(100, 12, 2)
    half = index.filter(IDS[::2])
    allows = [
        None,
        half,
        set(IDS[:9].tolist()),
        IDS[:2500],
        [],
        half,
        range(5),
        index.filter(exclude=IDS[:900]),
    ]
    allow = [allows[query % 8] if query < 50 else half for query in range(100)]
    nearby = IDS[nearest(queries, X[:3000], 3)]
    exclude = [(None, nearby[query], IDS[:300], half, nearby[query, :1])[query % 5] for query in range(100)]
    found = index.search(place(queries), 4, allow=allow, exclude=exclude)
    assert isinstance(found.ids, type(place(queries)))
    alone = [index.search(q, 4, allow=a, exclude=e) for q, a, e in zip(queries, allow, exclude, strict=True)]
    assert_same_hits(map(np.asarray, found), map(np.array, zip(*alone, strict=True)))


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, list, lambda ids: pd.Series(list(ids)), pd.DataFrame]
)
def test_a_row_of_ids_for_each_query(form):
    index, rows = hashed("flat"), np.random.default_rng(2).integers(0, 5000, (len(QUERIES), 20))
    found = index.search(QUERIES, 5, allow=form(IDS[rows]))
    for query in range(len(QUERIES)):
        assert_among([each[query, None] for each in found], QUERIES[query, None], rows[query])


@pytest.mark.parametrize("kind", KINDS)
def test_hits_on_the_device_can_be_excluded_to_get_the_next_ones(kind):
    index, queries = hashed(kind, 500), wk.to_device(gaussian(300, 12, 3))
    first = index.search(queries, 5)
    following = index.search(queries, 5, exclude=first.ids)
    np.testing.assert_array_equal(following.ids, np.asarray(index.search(queries, 10).ids)[:, 5:])


def test_excluding_most_of_a_few_rows_leaves_places_missing():
    found = hashed("flat", 4).search(QUERIES, 3, exclude=[[IDS[0], IDS[2], IDS[3], -1]] * len(QUERIES))
    assert_among(found, QUERIES, [1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("flat", {"storage": name}) for name in ("float16", "float64", "int8", "int4")),
        ("flat", {"storage": "int8", "refine": "float32"}),
        ("flat", {"metric": "hamming"}),
        ("hnsw", {"storage": "int4"}),
        ("hnsw", {"storage": "int1", "refine": "float16"}),
        ("hnsw", {"metric": "hamming"}),
    ],
    ids=str,
)
def test_every_storage_takes_a_filter_for_each_query(unshared, kind, options):
    make = fingerprints if "metric" in options else cone
    x, queries = make(600, 40), make(12, 40, 1)
    index, rng = filled(kind, x, **options), np.random.default_rng(0)
    allow = [rng.choice(600, size, replace=False) for size in (0, 2, 30, 150, 400, 600) * 2]
    exclude = [ids[:3] for ids in allow]
    found = index.search(queries, 5, allow=allow, exclude=exclude)
    unshared()
    for query, ids in enumerate(allow):
        hits = found.ids[query][found.ids[query] >= 0]
        assert set(hits) <= set(ids[3:]) and len(hits) == min(len(ids[3:]), 5)
        expected = index.search(queries[query], 5, allow=ids, exclude=ids[:3])
        assert_same_hits([each[query] for each in found], expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [2, 40])
def test_a_filter_stays_right_as_the_index_changes(kind, step):
    index, rng, live = hashed(kind, 200), np.random.default_rng(3), set(range(200))
    chosen = set(range(0, 5000, step))
    filters = index.filter(IDS[::step]), index.filter(exclude=IDS[::step])
    for turn in range(24):
        rows = rng.choice(5000, rng.choice([1, 5, 120]), replace=False)
        if turn % 3 == 2:
            rows = rng.choice(sorted(live), min(len(rows), len(live) // 2), replace=False)
            index.remove(IDS[rows])
            live -= set(rows.tolist())
        else:
            index.add(X[rows], IDS[rows], replace=True)
            live |= set(rows.tolist())
        if turn == 15:
            index.compact()
        for prepared, passed in zip(filters, (live & chosen, live - chosen), strict=True):
            if rng.random() < 0.7:
                assert_among(index.search(QUERIES, 6, allow=prepared), QUERIES, list(passed))


def test_after_a_change_a_filter_matches_only_the_new_rows(monkeypatch):
    index = hashed("flat", 4000)
    prepared = index.filter(IDS[::2])
    index.search(QUERIES, 3, allow=prepared)
    for owner, name in ((Lookup, "rows_with"), (bitsets, "unpacked")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("it went through every row"))
    index.remove(IDS[:2])
    index.add(X[4000:], IDS[4000:])
    assert_among(index.search(QUERIES, 3, allow=prepared), QUERIES, range(2, 5000, 2))
    assert_among(index.search(QUERIES, 3), QUERIES, range(2, 5000))


def test_a_prepared_exclusion_is_matched_once(launches):
    index = hashed("flat")
    hidden = index.filter(IDS[:500])
    for _ in range(3):
        assert_among(index.search(QUERIES[:1], 3, exclude=hidden), QUERIES[:1], range(500, 5000))
    assert launches["pick_rows"] == 1


@pytest.mark.parametrize("allow", [[None, 2, 3], [1, None, 3], [1, [2], 3]])
def test_a_single_id_may_be_a_querys_entry(allow):
    assert filled("flat", X[:8]).search(X[1:4], 1, allow=allow).ids.tolist() == [[1], [2], [3]]


def test_filters_combine():
    index, sets = filled("flat", X[:8]), [{0, 1, 2, 3}, {2, 3, 4}]
    plain = [(index.filter(ids), ids) for ids in sets]
    filters = plain + [(index.filter(exclude=ids), set(range(8)) - ids) for ids in sets]
    for allow, allowed in filters:
        for exclude, excluded in filters:
            for options in ({"allow": index.filter(allow, exclude)}, {"allow": allow, "exclude": exclude}):
                assert set(index.search(X[0], 8, **options).ids) - {-1} == allowed - excluded
    assert repr(filters[3][0]) == "Filter(all but 3 ids)" and isinstance(index.filter(), wk.Filter)


def test_a_filter_keeps_its_own_copy_of_the_ids():
    index, ids = filled("flat", X[:8]), np.array([1, 2])
    prepared = index.filter(ids)
    ids[:] = 5
    assert set(index.search(X[0], 2, allow=prepared).ids) == {1, 2}


def test_a_filtered_walk_keeps_the_unfiltered_recall(tune):
    tune(scanned_rows_per_place=0)
    x, queries = cone(4000, 24), cone(300, 24, 1)
    index = filled("hnsw", x)
    unfiltered = recall(index.search(queries, 10, ef=32).ids, nearest(queries, x, 10))
    for share in (0.5, 0.25):
        allow = np.flatnonzero(np.random.default_rng(0).random(4000) < share)
        found = index.search(queries, 10, ef=32, allow=allow).ids
        assert recall(found, allow[nearest(queries, x[allow], 10)]) >= unfiltered - 0.005


def test_bad_filters_are_named():
    index, other = filled("flat", X[:6]), filled("flat", X[:6])
    bad = QUERIES.copy()
    bad[4, 1] = np.nan
    for options, error, message in [
        ({"allow": other.filter([1])}, ValueError, "allow is a Filter of another index"),
        ({"exclude": [None] * 5 + [other.filter()]}, ValueError, r"exclude\[5\] is a Filter of another"),
        ({"allow": [[1], [2]]}, ValueError, "one entry for each of the 6 queries; it has 2"),
        ({"exclude": np.ones((6, 6), bool)}, TypeError, r"exclude\[0\].*mask"),
        ({"exclude": np.array([0, 1, 1, 0, 0, 1], np.uint8)}, TypeError, "exclude.*mask"),
        ({"allow": [[1], [2.5]] * 3}, TypeError, r"allow\[1\] must be an array of integer ids"),
        ({"exclude": "abc"}, TypeError, "exclude must be an array of integer ids"),
        ({"allow": np.ones((6, 2, 2), int)}, ValueError, r"allow\[0\] must be 1-D"),
        ({"q": bad, "allow": [[row] for row in range(6)]}, ValueError, "row 4 of q holds NaN"),
        ({"q": bad, "allow": [[]] * 6}, ValueError, "row 4 of q holds NaN"),
    ]:
        with pytest.raises(error, match=message):
            index.search(**{"q": QUERIES, "k": 2, **options})
    with pytest.raises(ValueError, match="allow must be 1-D"):
        index.filter([[1], [2]])
    with pytest.raises(TypeError, match="pickle its ids"):
        pickle.dumps(index.filter([1]))


def test_a_huge_query_is_named_among_all_the_queries(tune):
    tune(scanned_rows_per_place=0)
    queries = QUERIES.copy()
    queries[3] = 1e20
    with pytest.raises(ValueError, match=r"q\[3, 0\] is 1"):
        filled("hnsw", X[:300]).search(queries, 2, exclude=[None] * 3 + [range(100)] * 3)


def test_bitsets_match_masks():
    rng = np.random.default_rng(0)
    for count, size in ((0, 0), (1, 1), (33, 5), (70_001, 40), (70_001, 50_000)):
        rows = rng.integers(0, max(count, 1), size)
        bits, mask = bitsets.of_rows(rows, count), np.isin(np.arange(count), rows)
        np.testing.assert_array_equal(bitsets.unpacked(bits, count), mask)
        np.testing.assert_array_equal(bitsets.rows_in(bits), np.flatnonzero(mask))
        assert bitsets.counts(bits).sum() == mask.sum()
