"""Shapes of matrix units, and rows that are hard to multiply."""

import numpy as np

from tests.support import gaussian
from wgpukernels.runtime.backend.matrices import MatrixShape

NVIDIA = MatrixShape("i8", "i32", 16, 16, 32, 32)
NVIDIA_HALF = MatrixShape("f16", "f32", 16, 16, 16, 32)
LAVAPIPE = MatrixShape("i8", "i32", 8, 8, 8, 8)
LAVAPIPE_HALF = MatrixShape("f16", "f32", 8, 8, 8, 8)
INTEL = MatrixShape("i8", "i32", 8, 16, 32, 16)
APPLE = MatrixShape("f32", "f32", 8, 8, 8, 32)
# No GPU has these. A turn of the loop is only one of their instructions, so an imitation compiles quickly.
DEEP, DEEP_FLOAT = LAVAPIPE._replace(k=64), APPLE._replace(k=16)
DEEP_HALF = APPLE._replace(component="f16", k=32)
HALVES = NVIDIA_HALF, LAVAPIPE_HALF, DEEP_HALF
SINGLES = APPLE, DEEP_FLOAT
# With these, a workgroup's patch is several tiles.
SMALL_TILES = {"tile_height": 32, "tile_width": 32, "light_threads": (8, 8), "heavy_threads": (8, 8)}

ROWS = 200


def with_near_copies(dim):
    x = gaussian(ROWS, dim)
    x[100:] = x[:100] + gaussian(100, dim, 1) * np.logspace(-7, 0.5, 100, dtype=np.float32)[:, None]
    return x


def changed(rows, change):
    x = gaussian(ROWS, 259)
    x[rows] = change(x[rows])
    return x


HARD = {
    "two far clusters": changed(slice(70, None), lambda x: x + 1000),
    "copies": changed(slice(None, None, 3), lambda x: x[0]),
    "huge rows": changed([5, 150], lambda x: x * 1e25),
    "tiny rows": changed([5, 6, 150], lambda x: x * 1e-25),
    "all tiny": changed(slice(None), lambda x: x * 1e-25),
    "all huge": changed(slice(None), lambda x: x * 1e18),
    "inf": changed([5], lambda x: np.where(x > 2, np.inf, x)),
    "nan": changed([0, 131], lambda x: np.where(x > 1, np.nan, x)),
    "zeros": np.zeros((ROWS, 259), np.float32),
}
