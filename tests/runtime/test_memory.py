"""The memory budget, and transfers where the host and the GPU share memory."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_distances, assert_nearest, gaussian, run_python
from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.backend.adapters import find_adapters
from wgpukernels.runtime.backend.library import runtime
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.limits import MIB, Limits, host_memory
from wgpukernels.runtime.memory.buffers import DOWNLOAD, MAPPABLE, UPLOAD

BUDGET = 8 * MIB


def watch_allocations(device, monkeypatch):
    """Give a list that gets the size and usage of each new buffer, and the pool's bytes with it."""
    create, pool, seen = device.handle.create_buffer, device.buffers, []

    def watched(size, usage):
        seen.append((size, usage, size + pool.used_bytes + pool._idle_bytes))
        return create(size=size, usage=usage)

    monkeypatch.setattr(device.handle, "create_buffer", watched)
    return seen


@pytest.fixture
def budgeted(open_device, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_MEMORY", str(BUDGET))
    seen = watch_allocations(open_device(), monkeypatch)
    yield
    assert max(held for _, _, held in seen) <= BUDGET


def test_host_arrays_larger_than_the_budget_stream(budgeted):
    x, queries = gaussian(20_000, 128), gaussian(33, 128, 1)
    assert x.nbytes > BUDGET
    assert_distances(wk.cdist(queries[:2], x, "cosine"), queries[:2], x, "cosine")
    assert_distances(wk.pdist(x[:2200, :2]), x[:2200, :2], x[:2200, :2], "euclidean")
    for some in (queries[:1], queries):
        assert_nearest(wk.knn(some, x, 5), some, x)
    assert_nearest(wk.knn(x, queries[:2], 1), x, queries[:2])
    wide = x.astype(np.float64) * 1.1
    assert_nearest(wk.knn(wide[:1], wide, 5), wide[:1], wide)
    np.testing.assert_array_equal(wk.topk(x.ravel(), 3)[0], np.sort(x.ravel())[:-4:-1])
    np.testing.assert_array_equal(wk.filter_by_similarity(x.ravel(), 1), np.flatnonzero(x >= 1))
    np.testing.assert_allclose(wk.normalize(x), x / np.linalg.norm(x, axis=1, keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(wk.max(x, axis=0), x.max(axis=0))
    assert wk.sum(np.abs(x)) == pytest.approx(np.abs(x).sum(dtype=np.float64), rel=1e-6)
    np.testing.assert_array_equal(wk.similarity_scores(x, "cosine"), 1 - x)
    long = x.reshape(-1, 128_000)[:3]
    assert_distances(wk.pdist(long), long, long, "euclidean")
    condensed = x.ravel()[: 2200 * 2199 // 2]
    np.testing.assert_array_equal(wk.squareform(condensed)[np.triu_indices(2200, 1)], condensed)
    assert wk.nmf(np.abs(x[:200]), 3, max_iter=2).w.shape == (200, 3)


def test_what_must_stay_on_the_device_is_refused_past_it(budgeted):
    x, index = gaussian(20_000, 32), wk.FlatIndex(32)
    with pytest.raises(wk.DeviceError, match=r"9\.8 MiB.*budget is 8\.0 MiB \(WGPUKERNELS_MEMORY"):
        wk.to_device(np.tile(x, (4, 1)))
    index.add(x)
    held = [wk.to_device(x), wk.to_device(x[:10_000])]
    for call in (wk.to_device, index.add):
        with pytest.raises(wk.DeviceError, match=r"is in use, and the budget is 8\.0 MiB"):
            call(x)
    assert len(index) == len(x)
    held.append(held)  # only the garbage collector frees them
    del held
    gc.disable()
    try:
        index.add(x[:5000] + 9)
    finally:
        gc.enable()
    assert index.search(x[7], 1).ids == 7


def test_an_index_grows_to_most_of_the_budget(budgeted):
    index, x = wk.FlatIndex(64), gaussian(700, 64)
    with pytest.raises(wk.DeviceError, match="budget"):
        for _ in range(100):
            index.add(x)
    assert len(index) * x[0].nbytes > 0.7 * BUDGET
    assert index.search(x[5], 1).ids == 5


def test_a_budget_that_is_no_number_of_bytes():
    script = """
import os, sys
from wgpukernels.__main__ import main
texts, sys.argv[1:] = sys.argv[1:], ["info"]
for text in texts:
    os.environ["WGPUKERNELS_MEMORY"] = text
    main()
"""
    texts = "8G", "-1", "0", "1.5e9"
    errors = run_python("-c", script, *texts).stderr
    for text in texts:
        assert f"error: WGPUKERNELS_MEMORY must be a positive whole number of bytes, got '{text}'" in errors


def test_only_shared_memory_has_a_budget_by_default(monkeypatch):
    monkeypatch.delenv("WGPUKERNELS_MEMORY", raising=False)
    granted, physical = current_device().handle.limits, host_memory()
    assert Limits.of(granted, "DiscreteGPU").memory_bytes is None
    assert Limits.of(granted, "IntegratedGPU").memory_bytes == (physical and int(physical * 2 / 3))


@pytest.fixture
def mappable(open_device, monkeypatch):
    """wgpu offers the feature on every device, though only some gain by it. Dawn offers it only there."""
    adapter = find_adapters()[current_device().info.index]
    if runtime.NAME == "dawn" and MAPPABLE not in adapter.handle.features:
        pytest.skip("Dawn cannot map this adapter's storage buffers")
    monkeypatch.setattr(device_module, "_features", lambda _: [MAPPABLE])
    return open_device()


def test_large_transfers_take_no_staging_buffer(mappable, monkeypatch):
    seen, x = watch_allocations(mappable, monkeypatch), gaussian(3001, 129)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    resident = wk.normalize(wk.to_device(x))
    for got, expected in ((wk.normalize(x), unit), (resident, unit), (resident[1:], unit[1:])):
        np.testing.assert_allclose(got, expected, atol=1e-6)
    index = wk.FlatIndex(129)
    index.add(x)
    assert index.search(x[9], 1).ids == 9
    assert max(size for size, usage, _ in seen if usage in (UPLOAD, DOWNLOAD)) < MIB


def test_threads_use_an_array_while_others_map_it(mappable):
    resident = wk.similarity_scores(wk.to_device(np.zeros((600, 600))), "cosine")
    calls = [lambda: np.asarray(resident).sum(), lambda: wk.sum(resident)] * 30
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda call: float(call()), calls)) == {360_000}


def test_an_array_is_usable_after_its_download_is_interrupted(mappable, monkeypatch):
    resident = wk.similarity_scores(wk.to_device(np.zeros((600, 600))), "cosine")

    def interrupt(_, words):
        raise KeyboardInterrupt(words)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr("wgpukernels.runtime.memory.storage.copy_in_parallel", interrupt)
        np.asarray(resident)
    assert wk.sum(resident) == 360_000
    assert caught.value.args[0].view(np.float32).sum() == 360_000  # a debugger may read the traceback's view


def test_a_call_with_many_buffers_finds_them_again(open_device):
    pool = open_device().buffers

    def serials():
        held = [pool.take(64 + 40 * number) for number in range(200)]
        return {buffer.allocation.serial for buffer in held}

    assert serials() == serials()
