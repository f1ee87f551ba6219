"""`to_device` rounds ordinary data to float32, and other data only if it is told to."""

import numpy as np
import pandas as pd
import pytest

import wgpukernels as wk
from tests.support import gaussian

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
TIMES = 1.7e9 + np.sort(RANDOM.uniform(0, 5000, 5000))
SITES = np.repeat([[500_000, 4_100_000], [320_000, 5_800_000], [700_000, 1_200_000]], 700, axis=0)


def among_others(column, width=300):
    table = RANDOM.standard_normal((len(column), width))
    table[:, 7] = column
    return table


MERGED = {
    "times": (TIMES, "in x"),
    "times among features": (among_others(TIMES), "column 7"),
    "times with gaps": (among_others(np.where(np.arange(5000) % 3, TIMES, np.nan), 8), "column 7"),
    "a strided cube": (among_others(TIMES, 8).reshape(50, 100, 8).transpose(1, 0, 2), "column 7"),
    "map sites": (SITES + RANDOM.uniform(0, 30, SITES.shape), "column 1"),
    "times after a placeholder": (np.r_[0, 1.7e9 + np.arange(99) / 2], "in x"),
    "two close times in a year": (np.r_[1.7e9 + RANDOM.uniform(0, 3e7, 500), 1.71e9, 1.71e9 + 0.5], "in x"),
    "two times among zeros": (np.r_[np.zeros(777), 1.7e9 + 0.5, 1.7e9 + 1.5, np.zeros(9000)], "in x"),
    "times in one of many columns": (np.c_[np.ones((9, 9001)), TIMES[:9], np.ones(9)], "column 9001"),
    "nanoseconds as floats": (1.7e18 + 1e9 * np.arange(100), "in x"),
    "a year of Julian days": (2_460_000 + np.linspace(0, 365, 9000), "in x"),
    "a period": (np.tile(48.85 + np.arange(100) * 1e-7, 160), "in x"),
    "underflow": (among_others(RANDOM.random(100) * 1e-60), "column 7"),
}
CHANGED = {
    "ids": ([1923530159, 1696234718], r"x\[0\] is 1923530159, which float32 would change to 1923530112"),
    "one number": (-(2**24) - 1, "x is -16777217"),
    "the last of many": (np.r_[np.arange(100_000), 2**24 + 1].astype(np.int32), r"x\[100000\]"),
    "nanoseconds": (1_700_000_000 * 10**9 + np.arange(100), r"x\[0\] is 1700000000000000000"),
    "the largest int64": (np.array([[[0, 0], [0, 0]], [[0, 2**63 - 1], [0, 0]]]), r"x\[1, 0, 1\]"),
    "days in seconds": (1_712_345_678.0 + 86_400 * np.arange(4)[:, None], r"x\[0, 0\] is 1712345678"),
    "ids beside floats": (pd.DataFrame({"score": [0.5, 0.1], "id": [7, 1923530159]}), r"x\[1, 1\]"),
}
KEPT = {
    "features": RANDOM.standard_normal((2000, 300)),
    "more values than float32 has between 1 and 1.01": 1 + RANDOM.random(500_000) / 100,
    "a mild offset": 1000 + RANDOM.standard_normal((5000, 3)),
    "float32": TIMES.astype(np.float32),
    "a constant": among_others(np.full(100, 1.7e9 + 0.1)),
    "a constant but for rounding": among_others(1 + RANDOM.integers(-3, 3, 100) * 2.0**-52),
    "tiny values beside large ones": np.exp(-RANDOM.uniform(0, 700, (2000, 5))),
    "large values": RANDOM.standard_normal((30_000, 4)) * [1e8, 1e12, 1e20, 1e30],
    "large positive values": RANDOM.uniform(0, 1e9, 100_000),
    "large integers that it holds": np.array([2**24, -(2**24), 2**24 + 2, 2**62, -(2**63)]),
    "levels": RANDOM.integers(0, 256, (5000, 20)) / 255,
    "small integers": 10**6 + np.arange(100),
    "not finite": np.array([[np.inf, np.nan], [np.inf, np.nan], [-np.inf, 1]]),
    "one row": TIMES[None],
}


@pytest.mark.parametrize("case", MERGED)
def test_a_merged_column_is_refused_unless_rounding_is_chosen(case):
    x, where = MERGED[case]
    with pytest.raises(ValueError, match=f"float32 would merge.*{where}.*dtype='float32'"):
        wk.to_device(x)
    np.testing.assert_array_equal(wk.to_device(x, "float32"), x.astype(np.float32), strict=True)


@pytest.mark.parametrize("case", CHANGED)
def test_a_changed_integer_is_refused_unless_a_type_is_chosen(case):
    x, message = CHANGED[case]
    with pytest.raises(ValueError, match=f"{message}.*dtype='int64'.*dtype='float32'"):
        wk.to_device(x)
    np.testing.assert_array_equal(wk.to_device(x, np.float32), np.asarray(x, np.float32), strict=True)
    if case != "ids beside floats":
        np.testing.assert_array_equal(wk.to_device(x, "int64"), np.asarray(x, np.int64), strict=True)


@pytest.mark.parametrize("case", KEPT)
def test_other_data_is_narrowed_in_silence(case):
    np.testing.assert_array_equal(wk.to_device(KEPT[case]), KEPT[case].astype(np.float32))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (50_001,), (999, 37), (3, 20_001)])
def test_int64_round_trip(profile, shape):
    x = np.random.default_rng(1).integers(-(2**63), 2**63 - 1, shape)
    np.testing.assert_array_equal(wk.to_device(x.T, "int64"), x.T, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i8", np.uint64, np.float16, object])
def test_any_whole_numbers_become_int64(dtype):
    x = np.array([0, 1, 2**62 + 1 if np.dtype(dtype).itemsize == 8 else 1], dtype)
    assert np.asarray(wk.to_device(x, "int64")).tolist() == x.tolist()


@pytest.mark.parametrize("x", [[0.5], [np.nan], [-np.inf], [2**63], [2**70], [2**60 + 1, 1.0]])
def test_int64_changes_no_value(x):
    with pytest.raises(ValueError, match=r"x holds .* dtype='int64' needs whole numbers"):
        wk.to_device(x, "int64")


@pytest.mark.parametrize("dtype", ["float64", np.int32, "text", 3])
def test_other_types_are_refused(dtype):
    with pytest.raises(ValueError, match="dtype must be None, 'float32' or 'int64', got"):
        wk.to_device([1], dtype)


def test_a_resident_array_keeps_its_type_unless_another_is_chosen(request):
    ids = wk.to_device([3, 2**24 + 1], "int64")
    assert wk.to_device(ids) is wk.to_device(ids, "int64") is ids
    np.testing.assert_array_equal(wk.to_device(ids, "float32"), np.float32([3, 2**24]), strict=True)
    request.getfixturevalue("tiny")
    moved = wk.to_device(ids)
    assert moved is not ids
    np.testing.assert_array_equal(moved, np.int64([3, 2**24 + 1]), strict=True)


def test_int64_serves_as_ids():
    x, ids, index = gaussian(3, 4), wk.to_device([1923530159, 1696234718, 5], "int64"), wk.FlatIndex(4)
    index.add(x, ids)
    index.remove(ids[2])
    np.testing.assert_array_equal(index.get(ids[:2]), x[:2])
    assert index.search(x[0], 2, allow=ids[1:]).ids.tolist() == [1696234718, -1]
    np.testing.assert_array_equal(wk.to_device(x)[wk.to_device([2, 0], "int64")], x[[2, 0]])
    assert np.asarray(wk.squareform(ids))[0].tolist() == [0, 1923530159, 1696234718]


@pytest.mark.parametrize(
    "call",
    [
        wk.pdist,
        wk.normalize,
        wk.sum,
        lambda x: wk.FlatIndex(2).add(x),
        lambda x: wk.pdist(x, "hamming", packed=True),
        lambda x: wk.knn(np.eye(2), x, 1),
        lambda x: wk.dot_product(x, np.eye(2)),
        lambda x: wk.topk(x, 1),
        lambda x: wk.kmeans(x, 1),
        lambda x: wk.nmf(x, 1),
    ],
)
def test_int64_is_refused_as_values(call):
    x = wk.to_device(np.eye(2), "int64")
    with pytest.raises(TypeError, match=r"DeviceArray of int64 ids; pass np\.asarray"):
        call(x)
