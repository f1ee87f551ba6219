"""`ids`, `in`, `remove(missing=)`, `radius_search`, file objects and `warm_up`."""

import gzip
import io
import zlib
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

import wgpukernels as wk
from tests.support import (
    KINDS,
    assert_hits,
    assert_same_index,
    cone,
    faiss_index,
    filled,
    fingerprints,
    search_distances,
)
from wgpukernels.index.files.checksums import crc32

X, QUERIES = cone(700, 21), cone(70, 21, 1)
STORAGES = [
    {},
    {"storage": "float16", "metric": "dot"},
    {"storage": "float64"},
    {"storage": "int8", "metric": "cosine"},
    {"storage": "int4"},
    {"storage": "int1", "metric": "dot"},
    {"storage": "int1", "refine": "float16", "metric": "cosine"},
    {"metric": "jaccard"},
]


def distances_of(index, queries):
    """Give the distances to the rows that `get` gives, or the estimates of a scan for one query at a time."""
    if index.refine or not index.storage.startswith("int"):
        return search_distances(queries, index.get(index.ids), index.metric)
    scans = [index.search(query, 2000) for query in queries]
    return np.array([each.distances[: len(index)][each.ids[: len(index)].argsort()] for each in scans])


def rows_for(options):
    return (fingerprints(700, 50), fingerprints(70, 50, 1)) if options == STORAGES[-1] else (X, QUERIES)


@pytest.mark.parametrize("kind", KINDS)
def test_ids_are_in_insertion_order(kind):
    index = KINDS[kind](21)
    assert index.ids.tolist() == [] and 0 not in index
    index.add(X[:4], [9, 2**63 - 1, 0, 5])
    index.add(X[4], [9], replace=True)
    index.remove(0)
    index.ids[:] = 1
    np.testing.assert_array_equal(index.ids, np.array([2**63 - 1, 5, 9]), strict=True)
    assert all(each in index for each in (9, np.uint8(5), 2**63 - 1, np.array(5)))
    assert not any(each in index for each in (0, -1, 2**64 + 5, "5", None, 5.5, [5]))


@pytest.mark.parametrize("kind", KINDS)
def test_missing_ids_can_be_ignored(kind):
    index = filled(kind, X[:9])
    with pytest.raises(ValueError, match="no id 50"):
        index.remove([1, 50])
    with pytest.raises(ValueError, match="missing must be one of raise, ignore"):
        index.remove([1], missing="skip")
    index.remove([1, 1, 50, -1, 3], missing="ignore")
    index.remove([1], missing="ignore")
    assert index.ids.tolist() == [0, 2, 4, 5, 6, 7, 8] and len(index) == 7


@pytest.mark.parametrize(
    ("kind", "options"),
    [*(("flat", each) for each in STORAGES), *(("hnsw", each) for each in STORAGES[::3])],
    ids=str,
)
def test_a_radius_search_misses_no_row(kind, options):
    x, queries = rows_for(options)
    index = KINDS[kind](x.shape[1], **options)
    index.add(x, np.arange(700) * 3)
    index.remove(range(0, 90, 3))
    for share in (0.01, 0.4):
        radius = np.quantile(distances_of(index, queries), share)
        for some in (queries[:1], queries):
            assert_hits(index.radius_search(some, radius), distances_of(index, some), radius, index.ids)


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({}, wk.to_device),
        ({"storage": "int4"}, np.asarray),
        ({"storage": "int8", "refine": "float32"}, wk.to_device),
    ],
    ids=["float32", "estimated", "finer"],
)
def test_a_radius_search_takes_filters(profile, options, place):
    index, radius = filled("flat", X, **options), 7.5
    even = np.arange(0, 700, 2)
    hits = index.radius_search(place(QUERIES), radius, allow=index.filter(even), exclude=range(200))
    assert all(isinstance(each, type(place(X))) for each in hits) and len(hits[2]) > 100
    assert_hits(hits, distances_of(index, QUERIES)[:, even[100:]], radius, even[100:])

    allow = [None, even, [], even]
    hits = index.radius_search(place(X[:4]), radius, allow=allow, exclude=np.arange(4)[:, None])
    offsets, distances, ids = map(np.asarray, hits)
    for query, allowed in enumerate(allow):
        kept, own = (
            np.setdiff1d(range(700) if allowed is None else allowed, query).astype(int),
            slice(*offsets[query:][:2]),
        )
        one = [0, len(ids[own])], distances[own], ids[own]
        assert_hits(one, distances_of(index, X[query, None])[:, kept], radius, kept)


def test_a_radius_search_of_nothing_and_of_bad_input():
    empty, index = wk.FlatIndex(21), filled("hnsw", X[:50])
    assert [each.tolist() for each in empty.radius_search(X[0], 9)] == [[0, 0], [], []]
    assert [each.tolist() for each in index.radius_search(X[:0], 9, allow=[])] == [[0], [], []]
    bad = np.vstack([QUERIES, X[:1] * np.inf])
    for options in ({}, {"allow": [None] * 70 + [[1]]}):
        with pytest.raises(ValueError, match="row 70 of q holds NaN or inf"):
            index.radius_search(bad, 1, **options)
    with pytest.raises(ValueError, match="radius is NaN"):
        index.radius_search(X, np.nan)


class Pipe:
    """It can only be read and written, and takes a few bytes at a time."""

    def __init__(self):
        self.held = bytearray()

    def write(self, data):
        self.held += data[:5000]
        return min(len(data), 5000)

    def read(self, size):
        data, self.held = bytes(self.held[:size]), self.held[size:]
        return data


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"storage": "int4", "refine": "float16"}], ids=str)
def test_file_objects(kind, options, tmp_path):
    index, buffer, pipe = filled(kind, X[:200], **options), io.BytesIO(), Pipe()
    buffer.write(b"a header")
    index.save(buffer)
    buffer.seek(8)
    index.save(pipe)
    with gzip.open(tmp_path / "zipped", "wb") as file:
        index.save(file)
    with open(tmp_path / "plain", "wb") as file:
        index.save(file)
        assert not file.closed
        assert_same_index(wk.load_index(tmp_path / "plain"), index)
    with gzip.open(tmp_path / "zipped") as file:
        loaded = [wk.load_index(each) for each in (pipe, file, tmp_path / "plain")]
    for each in (*loaded, wk.load_index(buffer, mmap=True)):
        assert_same_index(each, index)


def test_file_objects_of_other_libraries():
    index, buffer = wk.load_index(io.BytesIO(faiss.serialize_index(faiss_index(X[:99])))), io.BytesIO()
    index.save_hnswlib(buffer)
    buffer.seek(0)
    np.testing.assert_array_equal(wk.load_index(buffer, "l2").get(range(99)), X[:99])


def test_a_wrong_file_object_is_named():
    index, buffer = filled("flat", X[:9]), io.BytesIO()
    for call in (index.save, wk.load_index):
        with pytest.raises(TypeError, match="a file in text mode"):
            call(io.StringIO())
    with pytest.raises(TypeError, match="binary file object to write, got int"):
        index.save(3)
    index.save(buffer)
    with pytest.raises(ValueError, match="cannot load the file object: nothing is left to read"):
        wk.load_index(buffer)
    with pytest.raises(ValueError, match="cannot load the file object: it is damaged"):
        wk.load_index(io.BytesIO(buffer.getvalue()[:-30]))


@pytest.mark.parametrize("size", [0, 1, 9_000_001])
def test_checksums_in_parts_are_zlibs(size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    assert crc32(data) == zlib.crc32(data)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("flat", {"metric": "cosine"}),
        ("hnsw", {}),
        pytest.param("flat", STORAGES[2], marks=pytest.mark.slow),
        pytest.param("flat", STORAGES[-1], marks=pytest.mark.slow),
        pytest.param("hnsw", STORAGES[-2], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_no_search_compiles_after_warming_up(open_device, tune, kind, options):
    open_device()
    tune(int8_prefilter=True, int8_copy_values=0, int8_terms=0, int8_rows_per_group=1, wide_walks=4)
    tune(scanned_rows_per_place=30)
    make = fingerprints if options == STORAGES[-1] else cone
    x, queries, index = make(4000, 26), make(300, 26, 1), KINDS[kind](26, **options)
    index.warm_up(7)
    index.add(x)
    compiled = wk.cache_info().misses
    filters = [
        {},
        {"allow": index.filter(range(0, 4000, 4), [8])},
        {"allow": range(900, 4000), "exclude": range(1000, 1040)},
        {"allow": range(9)},
    ]
    efs = [{"ef": ef} for ef in (7, 100, 200, 400, 900, 2000)] if kind == "hnsw" else [{}]
    for removed in ([], [5]):
        index.remove(removed)
        for number, count in enumerate((1, 3, 40, 300) * 2):
            given = queries[:count] if number < 4 else wk.to_device(queries[:count])
            for turn, chosen in enumerate(filters):
                index.search(given, 7, **chosen, **efs[(number + turn) % len(efs)])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: index.search(queries[row], 7, **filters[row % 4]), range(64)))
    assert wk.cache_info().misses == compiled


def test_an_index_far_from_the_origin_warms_up():
    x = 1e20 + 1e6 * cone(50, 26).astype(np.float64)
    index = filled("hnsw", x)
    index.warm_up()
    assert index.search(x[7], 1).ids == 7
