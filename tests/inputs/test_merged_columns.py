"""`to_device` only narrows, and warns when that flattens a column."""

import numpy as np
import pytest

import wgpukernels as wk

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
    "nanoseconds": (1_700_000_000 * 10**9 + np.arange(100), "in x"),
    "two integers": (np.array([[2**24], [2**24 + 1]], np.int32), "column 0"),
    "underflow": (among_others(RANDOM.random(100) * 1e-60), "column 7"),
}
KEPT = {
    "features": RANDOM.standard_normal((2000, 300)),
    "more values than float32 has between 1 and 1.01": 1 + RANDOM.random(500_000) / 100,
    "a mild offset": 1000 + RANDOM.standard_normal((5000, 3)),
    "float32": TIMES.astype(np.float32),
    "a constant": among_others(np.full(100, 1.7e9 + 0.1)),
    "a constant but for rounding": among_others(1 + RANDOM.integers(-3, 3, 100) * 2.0**-52),
    "tiny values beside large ones": np.exp(-RANDOM.uniform(0, 700, (2000, 5))),
    "large integers": RANDOM.integers(-(2**63), 2**63 - 1, (100, 3)),
    "small integers": 10**6 + np.arange(100),
    "not finite": np.array([[np.inf, np.nan], [np.inf, np.nan], [-np.inf, 1]]),
    "one row": TIMES[None],
}


@pytest.mark.parametrize("case", MERGED)
def test_a_flattened_column_is_named(case):
    x, where = MERGED[case]
    with pytest.warns(UserWarning, match=f"float32 merges most.*{where}") as caught:
        np.testing.assert_array_equal(wk.to_device(x), x.astype(np.float32))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", KEPT)
def test_other_data_is_narrowed_in_silence(case):
    np.testing.assert_array_equal(wk.to_device(KEPT[case]), KEPT[case].astype(np.float32))
