"""A full or a lost device gives `DeviceError`, and an index survives both."""

import dataclasses
import itertools
import pickle
import weakref
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import (
    CALLS,
    INDEX_CALLS,
    KINDS,
    MORE,
    X,
    assert_copy_is_the_devices,
    assert_state,
    sample_index,
    uploaded,
)
from tests.support import QUICK, assert_distances, assert_same_index, gaussian, lose_device, run_python
from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.backend.adapters import find_adapters
from wgpukernels.runtime.backend.library import webgpu
from wgpukernels.runtime.device import Device, current_device
from wgpukernels.runtime.memory import mapping
from wgpukernels.runtime.submit.launcher import Batch

# The host's copy


@pytest.mark.parametrize(("kind", "storage"), [("flat", "float16"), ("hnsw", "float32")])
def test_the_host_copy_follows_every_change(tiny, kind, storage):
    rng, index = np.random.default_rng(0), KINDS[kind](8, storage=storage)
    for step, rows in enumerate([1100, 1, 1, 3, 50, 2, 300, 1, 20, 20, 20, 5]):
        x = rng.standard_normal((rows, 8))
        x[: step % 3] = index.get(step) if step else 0  # duplicates, and at times nothing else
        index.add(wk.to_device(x) if step % 2 else x)
        assert_copy_is_the_devices(index)
        if step in (4, 8):
            index.remove([100, 200] if step == 4 else [])
            index.compact()
            assert_copy_is_the_devices(index)


def test_large_additions_are_copied_whole():
    x, index = gaussian(50_000, 64), wk.FlatIndex(64)
    index.add(x[:8])
    index.add(x[8])
    index.add(x[9:20_000].astype(np.float64))
    index.add(wk.to_device(x)[20_000:])
    with pytest.raises(ValueError, match="past float32"):
        index.add(np.full((20_000, 64), 1e60))
    index.remove(7)
    index.compact()
    assert_copy_is_the_devices(index)
    np.testing.assert_array_equal(index.get(range(8, 50_000)), x[8:])


@pytest.mark.parametrize("kind", KINDS)
def test_the_host_copy_is_shared_with_nobody(kind):
    x, index = X.copy(), KINDS[kind](8)
    index.add(x)
    state = index.__getstate__()
    for array in (x, index.get(range(150)), state["vectors"], state.get("base_links", x)):
        array[:] = 0
    assert_copy_is_the_devices(index)


# A full device


@pytest.fixture
def card(monkeypatch):
    """Gives a context in which `create_buffer` fails when `refuses(size, bytes in use)` says so."""
    device, live = current_device(), weakref.WeakSet()
    create = device.handle.create_buffer
    no_idle_buffers = dataclasses.replace(device.limits, idle_bytes=0)
    monkeypatch.setattr(device.buffers, "_limits", no_idle_buffers)
    device.buffers.release_idle()

    @contextmanager
    def limited(refuses):
        def create_or_fail(**options):
            if refuses(options["size"], sum(buffer.size for buffer in live)):
                raise webgpu.GPUValidationError("Not enough memory left.")
            live.add(buffer := create(**options))
            return buffer

        with monkeypatch.context() as patch:
            patch.setattr(device.handle, "create_buffer", create_or_fail)
            yield

    return limited


def from_allocation(first):
    allocations = itertools.count()
    return lambda *_: next(allocations) >= first


def until_it_fits(card, call, after_failure=lambda: None):
    """Fill the card at each of the call's allocations in turn, and give its result once it has them all."""
    for first in itertools.count():
        with card(from_allocation(first)):
            try:
                result = call()
            except wk.DeviceError as error:
                assert "could not allocate" in str(error)
            else:
                assert first
                return result
        after_failure()


@pytest.mark.parametrize("name", CALLS)
def test_any_allocation_of_a_call_may_fail(card, name):
    def call():
        return np.asarray(CALLS[name](np.abs(X)))

    expected = call()
    np.testing.assert_array_equal(until_it_fits(card, call), expected)


@pytest.mark.parametrize("name", INDEX_CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_any_allocation_of_an_index_may_fail(card, kind, name):
    index, spared, call = sample_index(kind), sample_index(kind), INDEX_CALLS[name]
    before, found = index.__getstate__(), index.search(X[:9], 5)

    def is_as_it_was():
        with card(from_allocation(0)):
            assert_state(index, before)
        np.testing.assert_array_equal(index.search(X[:9], 5), found)
        assert_copy_is_the_devices(index)

    np.testing.assert_array_equal(until_it_fits(card, partial(call, index), is_as_it_was), call(spared))
    assert_same_index(index, spared)
    assert_copy_is_the_devices(index)


@pytest.mark.parametrize("kind", KINDS)
def test_any_allocation_of_a_load_may_fail(card, kind):
    index = sample_index(kind)
    assert_same_index(until_it_fits(card, partial(uploaded, pickle.dumps(index))), index)


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_that_fills_the_card_can_be_saved(card, kind, tmp_path):
    index, added = KINDS[kind](8), 0
    with card(lambda size, used: used + size > {"flat": 40_000, "hnsw": 400_000, "refined": 100_000}[kind]):
        with pytest.raises(wk.DeviceError, match="could not allocate"):
            for seed in range(200):
                added += len(index.add(gaussian(50, 8, seed)))
        assert len(index) == added > 0
        with card(from_allocation(0)):
            index.save(tmp_path / "index")
            np.testing.assert_array_equal(index.get(range(50)), gaussian(50, 8))
    assert_same_index(wk.load_index(tmp_path / "index"), index)
    assert index.search(MORE[0], 1, allow=index.add(MORE)[:9]).ids.tolist() == [added]


# A lost device. Each story runs in a process of its own, where an abort or a hang fails one test.


def in_a_process(story):
    def test(tmp_path):
        script = f"import sys, {__name__} as tests; tests.{story.__name__}.story(sys.argv[1])"
        done = run_python("-c", script, tmp_path / "index")
        assert done.returncode == 0, done.stderr

    test.story = story
    return test


def lose():
    lose_device(current_device())


def meets_the_loss():
    return pytest.raises(wk.DeviceError, match=r"^the device was lost")


@in_a_process
def test_every_call_reports_a_loss_and_the_next_one_works(_):
    x = np.abs(X)
    for call in CALLS.values():
        expected, resident = np.asarray(call(x)), wk.to_device(x)
        lose()
        for given in (x, resident):
            with meets_the_loss():
                call(given)
        np.testing.assert_array_equal(call(x), expected)

    def profiled():
        with wk.profile():
            wk.sum(wk.normalize(wk.to_device(x)))
            wk.normalize(wk.to_device(x))
            lose()

    for call in (np.asarray, lambda _: wk.synchronize(), lambda _: wk.pdist(x, "canberra")):
        resident = wk.to_device(x)
        lose()
        with meets_the_loss():
            call(resident)
        wk.synchronize()
        with meets_the_loss():
            wk.cdist(resident, wk.to_device(x))
    if "timestamp-query" in current_device().handle.features:
        with meets_the_loss():
            profiled()
    assert_distances(wk.cdist(x, x), x, x, "euclidean")


@contextmanager
def losing_after(submission):
    submit, submissions = Batch._submit, itertools.count()

    def submit_and_lose(batch, *arguments, **options):
        receipt = submit(batch, *arguments, **options)
        if next(submissions) == submission:
            lose_device(batch.device)
        return receipt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batch, "_submit", submit_and_lose)
        yield


def despite_a_loss_at_each_submission(call, after_loss=lambda: None):
    for submission in itertools.count():
        with losing_after(submission):
            try:
                result = call()
            except wk.DeviceError as error:
                assert str(error).startswith("the device was lost")
            else:
                assert submission and not current_device().probe()
                return result
        after_loss()


@in_a_process
def test_a_loss_between_the_pieces_of_a_transfer(_):
    small_pages = {"max-storage-buffer-binding-size": 2 << 20}
    device_module._current = Device(find_adapters()[current_device().info.index], small_pages)
    x = gaussian(1500, 1024)
    np.testing.assert_array_equal(despite_a_loss_at_each_submission(lambda: np.asarray(wk.to_device(x))), x)


def survives_losses_in(kind, names):
    index, spared = sample_index(kind), sample_index(kind)
    for name in names:
        before, call = spared.__getstate__(), INDEX_CALLS[name]
        # Later rounds begin by recovering, so that too is cut short at each step.
        result = despite_a_loss_at_each_submission(partial(call, index), partial(assert_state, index, before))
        np.testing.assert_array_equal(result, call(spared))
        assert_same_index(index, spared)
        assert_copy_is_the_devices(index)


@in_a_process
def test_a_flat_index_survives_a_loss_after_any_submission(_):
    survives_losses_in("flat", ["add resident", "compact", "search one"])


@in_a_process
def test_a_graph_survives_a_loss_after_any_submission(_):
    survives_losses_in("hnsw", ["add a few", "search"])
    # A recovered graph has no room to grow, so only a new one changes its links in place.
    indexes = [sample_index("hnsw")]
    before, found = indexes[0].__getstate__(), indexes[0].search(X, 5)

    def start_again():
        assert_state(indexes[-1], before)
        np.testing.assert_array_equal(indexes[-1].search(X, 5), found)
        indexes.append(sample_index("hnsw"))

    despite_a_loss_at_each_submission(lambda: indexes[-1].add(MORE[:3]), start_again)


@in_a_process
def test_an_index_is_saved_with_no_gpu_and_then_recovers(path):
    indexes = [sample_index(kind, "cosine", storage="float16") for kind in KINDS]
    indexes += [sample_index("refined"), sample_index("hnsw", storage="int4")]
    indexes += [wk.FlatIndex(8), wk.HNSWIndex(8), wk.FlatIndex(8), wk.hnsw_build(X, **QUICK)]
    indexes[-2].add(X.astype(np.float64) + 1e9)
    found = [index.search(MORE[:9], 5) for index in indexes]
    states = [index.__getstate__() for index in indexes]
    lose()
    with meets_the_loss():
        indexes[1].add(MORE)

    def no_gpu(*_, **__):
        raise RuntimeError("Request device failed")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(find_adapters()[0].handle), "_request_device_async", no_gpu)
        for number, index in enumerate(indexes):
            with pytest.raises(wk.DeviceError, match="could not be opened"):
                index.search(X, 1)
            index.save(f"{path}{number}")
        indexes[-1].save_hnswlib(path)
        np.testing.assert_array_equal(indexes[-1].get(range(150)), X)

    for number, index in enumerate(indexes):
        for each in (index, wk.load_index(f"{path}{number}")):
            np.testing.assert_array_equal(each.search(MORE[:9], 5), found[number])
            assert_state(each, states[number])
    np.testing.assert_array_equal(wk.HNSWIndex.from_hnswlib(path, "euclidean").get(range(150)), X)


@in_a_process
def test_without_a_host_copy_an_index_is_lost_too(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WGPUKERNELS_HOST_COPY", "0")
        indexes = [sample_index(kind) for kind in KINDS]
    for index in indexes:
        index.compact()
        np.testing.assert_array_equal(index.get(range(1, 150)), X[1:])
    lose()
    with meets_the_loss():
        indexes[0].get(1)
    for index in indexes:
        for call in (partial(index.search, X, 1), partial(index.add, X), partial(index.save, path)):
            with pytest.raises(wk.DeviceError, match=r"was lost.*WGPUKERNELS_HOST_COPY=0"):
                call()


@in_a_process
def test_losses_that_wgpu_does_not_name(_):
    def write_without_memory(*_):
        lose()
        raise webgpu.GPUValidationError("Not enough memory left.")

    current_device().handle.queue.write_buffer = write_without_memory
    with meets_the_loss():
        wk.to_device(X)
    np.testing.assert_array_equal(wk.to_device(X), X)

    poll = mapping.poll
    mapping.poll = lambda handle: (lose(), poll(handle))
    with meets_the_loss():
        wk.sum(X)
    mapping.poll = poll

    wk.to_device(X)
    request = mapping.MapRequest
    mapping.MapRequest = lambda *arguments: (request(*arguments), lose())[0]
    with meets_the_loss():
        wk.synchronize()
