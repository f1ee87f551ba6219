"""Cityblock as a `Metric`, beside the built-in one."""

from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from bench.timing import in_turn


@pytest.mark.parametrize("dim", [768, 100])
def test_cityblock(report, dim):
    x = np.random.default_rng(0).standard_normal((16_384, dim), np.float32)
    resident, expected = wk.to_device(x), np.abs(x - x[0]).sum(axis=1, dtype=float)

    def finished(metric):
        found = wk.cdist(resident, resident, metric)
        wk.synchronize()
        return found

    metrics = {"wgpukernels": wk.Metric("abs(a - b)"), "cityblock": "cityblock"}
    calls = [partial(finished, metric) for metric in metrics.values()]
    for call in calls:
        np.testing.assert_allclose(call()[0], expected, rtol=1e-5)
    for contender, seconds in zip(metrics, in_turn(calls), strict=True):
        report(f"a Metric's cdist, 16384² x {dim}", contender, seconds, "0.95x")
