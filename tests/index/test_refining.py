"""`refine=`, `oversample=` and `load_index(mmap=True)`."""

import os
import pickle
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    KINDS,
    assert_follows_a_dictionary,
    assert_nearest,
    assert_same_index,
    cone,
    exact,
    filled,
    gaussian,
    nearest,
    recall,
)
from wgpukernels.index.search import refined_search, refining
from wgpukernels.index.storage import slabs

X, QUERIES = cone(2000, 101), cone(70, 101, 1)


@pytest.mark.parametrize(
    ("storage", "refine", "metric"),
    [
        ("int8", "float16", "dot"),
        ("int4", "float32", "cosine"),
        ("int1", "float16", "euclidean"),
        ("float16", "float32", "euclidean"),
    ],
)
def test_distances_are_those_of_the_finer_rows(storage, refine, metric, profile):
    index, stored = filled("flat", X, metric, storage=storage, refine=refine), X.astype(refine)
    assert (index.storage, index.refine) == (storage, refine) and refine in repr(index)
    np.testing.assert_array_equal(index.get(range(2000)), stored)
    found, expected = index.search(QUERIES, 10), exact(QUERIES, stored, metric)
    np.testing.assert_allclose(found.distances, np.take_along_axis(expected, found.ids, 1), 1e-5, 1e-6)
    assert recall(found.ids, nearest(QUERIES, stored, 10, metric)) >= 0.99


@pytest.mark.parametrize("mappable", [False, True])
def test_rows_gathered_in_the_background_reach_their_own_queries(mappable, open_device, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(64 << 20))
    pool = open_device().buffers
    if not mappable:
        monkeypatch.setattr(pool, "_writable", pool._readable)
    index, queries = filled("flat", X, storage="int8", refine="float32"), cone(500, 101, 2)
    assert_nearest(index.search(queries, 5, oversample=20), queries, X)


@pytest.mark.parametrize("kind", KINDS)
def test_oversample_is_the_number_of_candidates(kind):
    plain, refined = (filled(kind, X[:500], storage="int1", refine=each) for each in (None, "float32"))
    candidates = plain.search(QUERIES, 100 if kind == "hnsw" else 13).ids
    distances = np.take_along_axis(exact(QUERIES, X, "euclidean"), candidates, 1)
    expected = np.take_along_axis(candidates, np.argsort(distances)[:, :5], 1)
    if kind == "hnsw":  # wider than its ef
        found = wk.hnsw_search(refined, QUERIES, 5, oversample=20)
    else:
        found = refined.search(QUERIES, 5, oversample=2.5)
    np.testing.assert_array_equal(found.ids, expected)


@pytest.mark.parametrize("offset", [10, 50])
def test_the_default_takes_more_candidates_where_estimates_are_poor(offset):
    """Two clouds come in one addition, so their one axis suits neither."""
    some, queries = X - X.mean(axis=0) + offset, QUERIES - X.mean(axis=0) + offset
    x = np.vstack([some, some * np.where(np.arange(101) % 2, 1, -1).astype(np.float32)])
    index, truth = filled("flat", x, storage="int1", refine="float32"), nearest(queries, x, 10)
    fixed, default = (
        1 - recall(index.search(queries, 10, oversample=each).ids, truth) for each in (10, None)
    )
    assert default < refining._TOLERATED_RISK / 2 < fixed / 2


def test_copies_that_fill_the_candidates_hide_no_nearer_row():
    x, queries = np.repeat(gaussian(60, 32), 40, 0), gaussian(200, 32, 1)
    found = filled("flat", x, storage="int4", refine="float32").search(queries, 1)
    np.testing.assert_array_equal(found.ids, nearest(queries, x, 1))


def test_a_float16_copy_of_wide_rows_is_shifted():
    x = [48.85, 2.35] + 0.01 * gaussian(1000, 2).astype(np.float64)
    found = filled("flat", x, storage="int8", refine="float16").search(x[:50] + 0.001, 10)
    assert recall(found.ids, nearest(x[:50] + 0.001, x, 10)) >= 0.99


@pytest.mark.parametrize("queries", [35, 70])
def test_a_search_has_one_bar(queries, tiny, capsys):
    """This device has room for the candidates of 40 queries at a time."""
    index = filled("flat", gaussian(2000, 101), storage="int1", refine="float16")
    index.search(QUERIES[:queries], 10, progress=True)
    assert capsys.readouterr().err.count("\n") == 1


def test_copies_of_one_row_are_no_reason_to_scan_the_finer_copy(monkeypatch):
    monkeypatch.setattr(refined_search, "nearest", lambda *_, **__: pytest.fail("it scanned"))
    index = filled("flat", np.vstack([X[:100], X[:1].repeat(1500, 0)]), storage="int1", refine="float32")
    assert (index.search(X[0] + 0.1 * gaussian(10, 101), 3).ids == [0, 100, 101]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_filters_and_resident_rows(kind):
    x, ids = X[:300], 7 * np.arange(300) + 5
    index = KINDS[kind](101, storage="int1", refine="float32")
    index.add(wk.to_device(x), ids)
    index.remove(ids[:10])
    for allow, kept in ((None, slice(10, None)), (ids[::2], slice(10, None, 2)), (ids[:13], slice(10, 13))):
        for queries in (QUERIES[:5], wk.to_device(QUERIES[:5])):
            found = index.search(queries, 5, allow=allow)
            assert type(found.ids) is type(found.distances) is type(queries)
            assert_nearest(found, QUERIES[:5], x[kept], "euclidean", ids[kept])
    assert index.search(wk.to_device(x[20]), 1).ids.shape == (1,)
    assert index.search(x[:0], 3).ids.shape == (0, 3)
    assert_nearest(index.search(x[:2], 400), x[:2], x[10:], "euclidean", ids[10:])


def test_random_changes_with_ties():
    index = wk.FlatIndex(5, storage="int4", refine="float16")
    assert_follows_a_dictionary(index, 25, [0.4, 0.3, 0.2, 0.1], 8, 300, oversample=12)


def test_wide_rows_far_from_the_origin():
    x = X.astype(np.float64) + 1e9
    index = filled("flat", x, storage="int4", refine="float32")
    assert_nearest(index.search(x[:5], 3), x[:5], x)
    with pytest.raises(ValueError, match="cannot keep both apart"):
        index.add(X[1].astype(np.float64))


def test_a_bad_query_is_named_among_all(tiny):
    """With so many candidates, this device takes the queries in two groups."""
    index, bad = filled("flat", X, storage="int8", refine="float32"), QUERIES.copy()
    assert_nearest(index.search(QUERIES, 3, oversample=30), QUERIES, X)
    bad[65] = np.nan
    with pytest.raises(ValueError, match="row 65 of q"):
        index.search(bad, 3, oversample=30)


def test_refusals():
    for options, text in (
        ({"refine": "float16"}, "no finer than storage='float32'"),
        ({"storage": "int1", "refine": "int8"}, "refine must be None or"),
        ({"storage": "int1", "refine": True}, "refine must be None or"),
    ):
        with pytest.raises(ValueError, match=text):
            wk.FlatIndex(4, **options)
    index = wk.FlatIndex(4, storage=np.int8, refine=np.float16)
    with pytest.raises(ValueError, match=r"past float16's 65,504.*refine='float32'"):
        index.add(np.float32([1e5, 0, 0, 0]))
    for value, kind in ((0.5, ValueError), (np.inf, ValueError), ("3", TypeError), (True, TypeError)):
        with pytest.raises(kind, match="oversample must be"):
            index.search(np.ones(4), 1, oversample=value)
    with pytest.raises(ValueError, match="oversample needs an index made with refine="):
        wk.FlatIndex(4, storage="int8").search(np.ones(4), 1, oversample=2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("in_files", [False, True])
def test_a_mapped_index_changes_and_is_saved(kind, in_files, monkeypatch, tmp_path):
    if in_files:
        monkeypatch.setattr(slabs, "_LEAST_FILE_BYTES", 1)
    path, twin = tmp_path / "index", filled(kind, X[:300], storage="int1", refine="float16")
    twin.save(path)
    saved, index = path.read_bytes(), wk.load_index(path, mmap=True)
    if sys.platform == "linux":
        with open("/proc/self/maps") as maps:
            assert str(path) in maps.read()
    for each in (index, twin):
        each.add(X[300:400])
        each.remove(range(0, 400, 3))
    np.testing.assert_array_equal(index.search(QUERIES, 5), twin.search(QUERIES, 5))
    assert path.read_bytes() == saved
    target = tmp_path / "other" if sys.platform == "win32" else path
    index.save(target)
    assert_same_index(wk.load_index(target), twin)
    assert_same_index(pickle.loads(pickle.dumps(index)), twin)
    for each in (index, twin):
        each.compact()
    assert_same_index(index, twin)


def test_a_plain_load_leaves_the_file_alone(tmp_path):
    index = filled("flat", X, storage="int8", refine="float32")
    index.save(tmp_path / "index")
    loaded = wk.load_index(tmp_path / "index")
    os.truncate(tmp_path / "index", 0)
    assert_same_index(loaded, index)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("options", [{}, {"storage": "int4", "refine": "float32"}])
def test_mmap_takes_a_file_that_numpy_rewrote(write, options, tmp_path):
    index = filled("flat", X[:100], **options)
    write(tmp_path / "index.npz", **index.__getstate__())
    loaded = wk.load_index(tmp_path / "index.npz", mmap=True)
    assert_same_index(loaded, index)
    assert all(slab.rows.flags.aligned for slab in loaded._contents.rows.finest().host._slabs)


@pytest.mark.parametrize("k", [1, 100])
def test_nan_in_the_finer_copy_is_named(k):
    state = filled("flat", X[:100], storage="int4", refine="float32").__getstate__()
    state["finer"][0, 0], index = np.nan, object.__new__(wk.FlatIndex)
    index.__setstate__(state)
    with pytest.raises(ValueError, match="finer copy holds NaN"):
        index.search(X[0], k)


def test_a_damaged_finer_copy_is_refused(tmp_path):
    filled("flat", X[:100], storage="int4", refine="float32").save(path := tmp_path / "index")
    with zipfile.ZipFile(path) as archive, open(path, "r+b") as file:
        file.seek(archive.getinfo("finer.npy").header_offset + 4096)
        file.write(bytes(4096))
    with pytest.raises(ValueError, match=r"finer\.npy fails its checksum"):
        wk.load_index(path, mmap=True)


def test_a_large_finer_copy_never_lies_in_memory(tmp_path):
    x = gaussian(40_000, 512)
    tracemalloc.start()
    try:
        filled("flat", x, storage="int1", refine="float32").save(tmp_path / "index")
        for mmap in (False, True):
            np.testing.assert_array_equal(wk.load_index(tmp_path / "index", mmap=mmap).get(39_999), x[-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2
