"""Cityblock as a `Metric`, beside the built-in one."""

from functools import partial

import numpy as np
import pytest

import wgpukernels as wk


@pytest.mark.parametrize("dim", [768, 100])
@pytest.mark.parametrize("contender", ["wgpukernels", "cityblock"])
def test_cityblock(measure, contender, dim):
    x = np.random.default_rng(0).standard_normal((16_384, dim), np.float32)
    metric, resident = "cityblock" if contender == "cityblock" else wk.Metric("abs(a - b)"), wk.to_device(x)

    def check(found):
        np.testing.assert_allclose(found[0], np.abs(x - x[0]).sum(axis=1, dtype=float), rtol=1e-5)

    call = partial(wk.cdist, resident, resident, metric)
    measure(f"a Metric's cdist, 16384² x {dim}", contender, call, check, target="0.95x", wait=wk.synchronize)
