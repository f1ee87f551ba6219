"""Values that float32 cannot tell apart, for the tests of calls that order them."""

import numpy as np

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
