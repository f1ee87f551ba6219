"""Timing work that is too long for pytest-benchmark to repeat, or too close for it to compare."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def steady(call, warm_up=0.1, repeats=7):
    """Give the median time of a short call, once it has compiled and the card is busy."""
    call()
    start = time.perf_counter()
    while time.perf_counter() - start < warm_up:
        call()
    return timed(call, repeats)[1]


def in_turn(calls, rounds=300):
    """Give each call's median time. A wait's length drifts by a tenth, which would hide a small gap."""
    seconds, rng = np.empty((rounds, len(calls))), np.random.default_rng(0)
    for row in seconds:
        for number in rng.permutation(len(calls)):
            row[number] = timed(calls[number])[1]
    return np.median(seconds, axis=0)


def timed_apart(call):
    """Time a call in a process of its own: beside Faiss's copy of OpenMP, scikit-learn can be far slower."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timed, call).result()


def timed(call, repeats=1):
    """Give the last result and the median time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, np.median(seconds)
