import dataclasses
import gc

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, gaussian, run_python
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.buffers import BufferPool
from wgpukernels.runtime.memory.transfer import Downloads
from wgpukernels.runtime.submit.launcher import Batch


def test_importing_touches_no_gpu_and_prints_nothing():
    loaded = "{'wgpu.backends.wgpu_native', 'wgpudawn._lib'} & sys.modules.keys()"
    done = run_python("-c", f"import sys, wgpukernels; assert not {loaded}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_choosing_a_device():
    info = current_device().info
    assert wk.devices()[info.index] == info
    assert wk.use_device(info.name.upper()).name == info.name
    assert wk.use_device(info.index) == info
    for wanted in (99, -1, "99", "no such card"):
        with pytest.raises(wk.DeviceError, match=r"no device matches.*Found 0: "):
            wk.use_device(wanted)
    with pytest.raises(TypeError, match="int or a str"):
        wk.use_device(None)
    assert current_device().info == info


def test_the_environment_chooses_the_device():
    done = run_python("-m", "wgpukernels", "info", WGPUKERNELS_DEVICE="no such card")
    assert done.returncode == 1
    assert "no device matches 'no such card'" in done.stderr


def test_a_thread_that_outlives_the_main_thread_can_finish():
    script = """
import threading, numpy as np, wgpukernels as wk
def work():
    threading.main_thread().join()
    print(wk.cdist(np.zeros((1500, 1)), np.ones((1500, 1)), "cityblock").sum())
threading.Thread(target=work).start()
"""
    assert float(run_python("-c", script).stdout) == 1500**2


def test_the_default_profile_has_no_optional_features(defaults):
    # Dawn has these two on every device, and they give kernels nothing.
    assert not defaults.handle.features - {"core-features-and-limits", "implicit-device-synchronization"}
    assert defaults.handle.limits["max-compute-workgroup-storage-size"] == 16_384


def test_an_array_that_dies_in_a_reference_cycle_leaves_a_usable_buffer():
    x = np.arange(777, dtype=np.float32)
    cycle = [wk.to_device(x)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    np.testing.assert_array_equal(wk.to_device(x), x)


def test_idle_buffers_are_reused_within_a_budget():
    device = current_device()
    pool = BufferPool(device.handle, dataclasses.replace(device.limits, idle_bytes=10_000))
    released = pool.take(1000).handle
    assert pool.take(1000).handle is released
    buffers = [pool.take(1000) for _ in range(5)]
    assert len({buffer.handle for buffer in buffers}) == 5
    del buffers
    assert len(pool._idle) == 2


def test_polling_for_results_works_on_any_adapter(monkeypatch):
    device = current_device()
    monkeypatch.setattr(device.mapper, "_spin_seconds", 0.02)
    x = gaussian(300, 40)
    resident = wk.pdist(wk.to_device(x))
    wk.synchronize()
    assert_distances(resident, x, x, "euclidean")


def test_an_interrupted_download_does_not_spoil_the_next():
    def interrupt(_):
        raise KeyboardInterrupt

    batch = Batch(current_device())
    downloads = Downloads(batch)
    downloads.push(batch.scratch(3), interrupt)
    with pytest.raises(KeyboardInterrupt):
        downloads.finish()
    np.testing.assert_array_equal(wk.pdist([[0], [1], [3]]), [1, 3, 2])


@pytest.mark.parametrize("dim", [0, 9])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra", "hamming"])
def test_no_result_depends_on_what_recycled_memory_holds(metric, dim, monkeypatch):
    x, take = np.abs(gaussian(70, dim)), BufferPool.take
    expected = wk.cdist(x, x, metric, w=np.ones(dim))

    def take_nans(pool, words, usage=None):
        buffer = take(pool, words, usage)
        if usage is None:
            current_device().handle.queue.write_buffer(buffer.handle, 0, b"\xff" * buffer.allocation.size)
        return buffer

    monkeypatch.setattr(BufferPool, "take", take_nans)
    np.testing.assert_array_equal(wk.cdist(x, x, metric, w=np.ones(dim)), expected)
