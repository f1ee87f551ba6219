"""Timing work that is too long for pytest-benchmark to repeat."""

import time

import numpy as np


def timed(call, repeats=1):
    """Give the last result and the median time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, np.median(seconds)
