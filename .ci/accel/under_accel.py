"""A pytest plugin that runs scikit-learn's own tests with `accel.install(always=True)`.

Many of them expect float64's precision. A comparison that fails by no more than float32's rounding lets its
test go on, so that the later checks still run, and the test then counts as an expected failure. The summary
also counts the calls that ran on the GPU, since a test passes too if all its calls go back to scikit-learn.
"""

import re
import sys
from collections import Counter
from functools import wraps
from unittest import SkipTest

import numpy as np
import pytest

from wgpukernels import accel
from wgpukernels.accel import patching
from wgpukernels.accel.policy import policy

ROUNDING = 1e-4  # of the largest value that is compared; it builds up over the iterations of a fit
COVERED = re.compile(
    r"\b(H?DBSCAN|KMeans|NMF|KernelDensity|LocalOutlierFactor|(Nearest|K|Radius)Neighbors\w*)\b"
)

calls, outcomes, rounded = Counter(), Counter(), []


def is_spared(call):
    """The tests lie in scikit-learn's packages, but their calls stand for a user's."""
    caller = sys._getframe(2).f_globals["__name__"]
    return caller.startswith(call.spared) and ".tests." not in caller


def noting_rounding(compare):
    @wraps(compare)
    def checked(actual, desired, *args, **kwargs):
        try:
            compare(actual, desired, *args, **kwargs)
        except AssertionError:
            if np.shape(actual) != np.shape(desired) or np.asarray(actual).dtype.kind != "f":
                raise
            if not np.abs(np.subtract(actual, desired)).max() <= ROUNDING * np.abs(desired).max():
                raise
            rounded.append(compare)

    return checked


def pytest_configure():
    accel.install(always=True)
    patching._is_spared = is_spared
    policy.report = lambda name, refusal: calls.update([(name, "CPU" if refusal else "GPU")])
    for name in ("assert_allclose", "assert_array_equal"):
        setattr(np.testing, name, noting_rounding(getattr(np.testing, name)))


def pytest_collection_modifyitems(items):
    # test_common.py checks every estimator that scikit-learn has.
    items[:] = [item for item in items if item.path.stem != "test_common" or COVERED.search(item.name)]


def gpu_calls():
    return sum(count for (_, place), count in calls.items() if place == "GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    before, outcome = gpu_calls(), "failed"
    rounded.clear()
    try:
        yield
        outcome = "failed only by float32 rounding" if rounded else "passed"
    except (SkipTest, pytest.skip.Exception, pytest.xfail.Exception):
        outcome = "skipped"
        raise
    finally:
        if outcome == "failed" and item.get_closest_marker("xfail"):
            outcome = "failed as scikit-learn expects"
        outcomes[outcome, "with" if gpu_calls() > before else "without"] += 1
    if rounded:
        pytest.xfail("float32 rounding")


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    for (outcome, having), count in sorted(outcomes.items()):
        write(f"{count:6} {outcome}, {having} a call on the GPU")
    for name in sorted({name for name, _ in calls}):
        write(f"{name}: {calls[name, 'GPU']} calls on the GPU, {calls[name, 'CPU']} on the CPU")
    write(f"In all: {gpu_calls()} of {calls.total()} calls on the GPU")
