import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian
from wgpukernels.runtime.array import location


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (50_001,), (999, 37), (3, 20_001), (40, 30, 21)])
def test_round_trip(profile, shape):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    resident = wk.to_device(x)
    assert (resident.shape, resident.dtype, resident.nbytes) == (x.shape, x.dtype, x.nbytes)
    np.testing.assert_array_equal(np.asarray(resident), x, strict=True)
    assert wk.to_device(resident) is resident


def test_an_array_larger_than_a_binding_crosses_the_staging_buffers(defaults):
    x = np.arange(45_001 * 783, dtype=np.uint32).view(np.float32).reshape(-1, 783)
    resident = wk.to_device(x)
    assert len(location(resident)[0].pages) == 2
    assert np.array_equal(np.asarray(resident).view(np.uint32), x.view(np.uint32))


def test_row_views(profile):
    x = gaussian(1000, 37)
    resident = wk.to_device(x)
    for rows in (
        0,
        -1,
        np.int64(500),
        slice(None),
        slice(430, 450),
        slice(-3, None),
        slice(9, 2),
        slice(5, 9999),
    ):
        np.testing.assert_array_equal(resident[rows], x[rows], strict=True)
    np.testing.assert_array_equal(resident[100:][50:60][2], x[152])
    with pytest.raises(IndexError, match="row 1000"):
        resident[1000]
    for rows in (slice(None, None, 2), [1, 2], (0, 1)):
        with pytest.raises(TypeError, match="slice of rows"):
            resident[rows]


def test_a_view_keeps_its_memory_from_being_reused():
    view = wk.to_device(np.ones((8, 8)))[2:4]
    others = [wk.to_device(np.zeros((8, 8))) for _ in range(100)]
    assert np.asarray(view).all()
    assert not np.asarray(others[0]).any()


def test_arrays_on_different_devices_do_not_mix(request):
    first = wk.to_device(np.eye(3))
    request.getfixturevalue("tiny")
    second = wk.to_device(first)
    np.testing.assert_array_equal(wk.pdist(first), wk.pdist(second))
    with pytest.raises(ValueError, match="move one with to_device"):
        wk.cdist(first, second)
