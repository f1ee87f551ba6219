"""Recordings, loops, and the cache that holds them."""

import numpy as np
import pytest

from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.cache import DeviceCache
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.runtime.submit.recording import Loop, Recording


def test_a_recording_runs_only_when_it_is_replayed():
    batch, recording = Batch(current_device()), Recording(current_device())
    batch.write(word := batch.scratch(1), np.uint32([7]))
    recording.clear(word)
    recording.submit()
    for misuse in (
        recording.finish,
        lambda: download(recording, word),
        lambda: recording.write(word, np.uint32([1])),
    ):
        with pytest.raises(RuntimeError, match="a Recording cannot"):
            misuse()
    assert download(batch, word) == 7
    recording.replay(batch)
    assert download(batch, word) == 0


@pytest.mark.parametrize("starts", [True, False])
def test_each_turn_of_a_loop_reads_its_own_inputs(starts):
    batch, runs = Batch(current_device()), []
    given, latest, previous = (batch.scratch(1) for _ in range(3))

    def body(batch):
        runs.append(1)
        batch.copy(latest, previous)
        batch.submit()
        batch.copy(given, latest)

    for span, value in ((given, 7), (latest, 8), (previous, 9)):
        batch.write(span, np.uint32([value]))
    loop = Loop(batch, body, starts=starts)
    assert (download(batch, previous), download(batch, latest)) == ((8, 7) if starts else (9, 8))
    for value in (1, 2, 3):
        loop.turn([(given, np.uint32([value]))])
    assert (download(batch, previous), download(batch, latest), len(runs)) == (2, 3, 1)


def test_the_cache_forgets_what_it_made_before_work_was_dropped(open_device):
    device, cache = open_device(), DeviceCache(4)
    kept = cache.get(device, object)
    lent, give_back = cache.borrow(device, object, "key")
    assert cache.borrow(device, object, "key")[0] is not lent
    give_back()
    assert cache.get(device, object) is kept and cache.borrow(device, object, "key")[0] is lent
    give_back()
    device.queue.gaps.append(range(0))
    assert cache.get(device, object) is not kept and cache.borrow(device, object, "key")[0] is not lent
