"""The CPU build must show the faults that it is there to find. Here the library's cures are taken away."""

import numpy as np
import pytest

from tests.runtime.test_barriers import BROADCASTS, results
from wgpukernels import user_kernel
from wgpukernels.runtime.shaders import user_shaders


@pytest.fixture(autouse=True)
def uncured(monkeypatch):
    monkeypatch.setattr(user_shaders, "with_firm_barriers", lambda code, *_: code)
    user_shaders.adapted.cache_clear()
    yield
    user_shaders.adapted.cache_clear()


@pytest.mark.parametrize("name", [name for name in BROADCASTS if "FXC" not in name])
def test_a_load_moves_across_a_barrier(name, request):
    declarations, statements = BROADCASTS[name]
    # The writer must run after its readers.
    statements = (
        statements.replace("== 63u", "== 1u") if request.config.getoption("--backwards") else statements
    )
    assert (results(declarations, statements) != 7).any()


def test_threads_run_in_the_order_asked_for(request):
    order = results("var<workgroup> turn: atomic<u32>;", "let got = f32(atomicAdd(&turn, 1u));")
    np.testing.assert_array_equal(
        order, np.arange(64)[:: -1 if request.config.getoption("--backwards") else 1]
    )


def test_workgroup_memory_is_poisoned(monkeypatch):
    monkeypatch.setattr(user_kernel, "with_zeroing", lambda code: code)
    assert np.isnan(results("var<workgroup> v: array<f32, 64>;", "let got = v[t];")).all()


def test_threads_that_part_are_reported(open_device):
    open_device()  # since the failure leaves a submission half done
    with pytest.raises(AssertionError, match=r"(?s)part at a barrier.*has ended"):
        results("", "if t < 8u { workgroupBarrier(); } let got = 1.0;")
