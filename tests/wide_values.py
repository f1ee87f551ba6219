"""Values that float32 cannot tell apart, for the tests of calls that order or subtract them."""

import numpy as np

import wgpukernels as wk

_FLOATS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1e-300, -1e-300, 1.0, 1 + 2.0**-52]
_LOW_NAN = np.array([0x7FF0_0000_0000_0001], np.uint64).view(np.float64)  # its high word is that of inf


def _ends(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    middle = (least + most + 1) // 2
    pool = np.array([least, least + 1, middle - 1, middle, middle + 1, most - 1, most], dtype)
    return lambda rng, shape: rng.choice(pool, shape)


KINDS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "seconds": lambda rng, shape: 1.7e9 + rng.uniform(0, 30, shape),
    "nanoseconds": lambda rng, shape: 1_700_000_000 * 10**9 + rng.integers(0, 10**10, shape),
    "negative": lambda rng, shape: -1 - rng.integers(0, 1000, shape) * 2.0**-52,
    "special": lambda rng, shape: rng.choice(np.append(_FLOATS, _LOW_NAN), shape),
    "big-endian": lambda rng, shape: (2**40 + rng.integers(0, 100, shape)).astype(">i8"),
    **{name: _ends(name) for name in ("int32", "uint32", "int64", "uint64")},
}


def wide_values(kind, shape, seed=0):
    return KINDS[kind](np.random.default_rng(seed), shape)


def assert_wide_calls(x, metric, expected, rtol, **options):
    """Check every call, given the distances from the first rows of `x` to all of them."""
    first = x[: len(expected)]
    np.testing.assert_allclose(wk.cdist(first, x, metric, **options), expected, rtol)
    upper = np.triu_indices(len(first), 1)
    np.testing.assert_allclose(wk.pdist(first, metric, **options), expected[upper], rtol)
    for count in (1, len(first)):
        distances, ids = wk.knn(x[:count], x, 4, metric, **options)
        np.testing.assert_allclose(distances, np.sort(expected[:count])[:, :4], rtol)
        np.testing.assert_allclose(distances, np.take_along_axis(expected[:count], ids, 1), rtol)
    radius = np.quantile(expected, 0.02)
    counts = np.diff(wk.radius_search(first, x, radius, metric, **options)[0])
    least, most = ((expected <= radius * (1 + sign * rtol)).sum(1) for sign in (-1, 1))
    assert (least <= counts).all() and (counts <= most).all()
