"""Where the GPU shares the host's memory, a large index keeps its recovery copy in a temporary file."""

import errno
import gc
import itertools
import os
import pickle
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import wgpukernels as wk
from tests.faults.calls import KINDS, assert_copy_is_the_devices, assert_state
from tests.support import assert_same_index, gaussian, run_python
from wgpukernels.index.storage import slabs
from wgpukernels.runtime.device import current_device


@pytest.fixture
def in_files(monkeypatch):
    device = current_device()
    monkeypatch.setattr(device, "limits", replace(device.limits, shares_host_memory=True))
    monkeypatch.setattr(slabs, "_LEAST_FILE_BYTES", 2000)
    monkeypatch.setattr(slabs, "_LEAST_TABLE_BYTES", 2000)
    monkeypatch.setattr("wgpukernels.index.base.MIB", 2000)


@pytest.mark.parametrize(("kind", "storage"), [("flat", "float16"), ("flat", "float64"), ("hnsw", "float32")])
def test_the_copy_moves_to_files_and_follows_every_change(in_files, kind, storage):
    index = KINDS[kind](8, storage=storage)
    for step, rows in enumerate([10, 10, 200, 1, 3, 300, 20, 20, 20]):
        x = gaussian(rows, 8, step)
        index.add(wk.to_device(x) if step % 2 else x)
        assert_copy_is_the_devices(index)
    index.remove([5, 300])
    index.compact()
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert_same_index(each, index)
        assert_copy_is_the_devices(each)
        assert all(isinstance(slab, slabs.FileSlab) for slab in each._contents.rows.host._slabs)
        assert kind == "flat" or not each._contents.host_links._whole.base_links.flags.writeable
    assert index.get(range(5)).flags.writeable


def test_a_file_grows_with_nothing_written(monkeypatch):
    if sys.platform == "win32":  # where it would write zeros
        monkeypatch.setattr(tempfile._TemporaryFileWrapper, "truncate", None, raising=False)
    slab = slabs.FileSlab((1 << 20, 64), "float32")
    slab.write(0, rows := gaussian(3, 64))
    assert (slab.rows[:3] == rows).all() and not slab.rows[-1].any()
    status = os.fstat(slab._file.fileno())
    assert status.st_size == 1 << 28 and getattr(status, "st_blocks", 0) < 1 << 12


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_at_any_write_leaves_the_index_as_it_was(in_files, kind, monkeypatch):
    index, spared, more = KINDS[kind](8), KINDS[kind](8), gaussian(200, 8, 1)
    for each in (index, spared):
        each.add(gaussian(100, 8))
    before, create = index.__getstate__(), tempfile.TemporaryFile

    class Filling:
        def __init__(self, **options):
            self._file = create(**options)

        def __getattr__(self, name):
            return getattr(self._file, name)

        def write(self, data):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self._file.write(data[:3000])

    monkeypatch.setattr(tempfile, "TemporaryFile", Filling)
    for room in itertools.count():
        writes = itertools.count()
        try:
            index.add(more)
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC and "TMPDIR" in str(error) and room < 100
            assert_state(index, before)
    assert room > 1
    monkeypatch.setattr(tempfile, "TemporaryFile", create)
    spared.add(more)
    assert_same_index(index, spared)
    assert_copy_is_the_devices(index)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_index_keeps_few_files_open_and_gives_them_back(in_files, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def files():
        gc.collect()
        opened = "".join(map(os.path.realpath, Path("/proc/self/fd").iterdir()))
        return [text.count(str(tmp_path)) for text in (opened, Path("/proc/self/maps").read_text())]

    index = KINDS["hnsw"](8)
    for seed in range(5):
        index.add(gaussian(100, 8, seed))
    descriptors, maps = files()
    assert 1 <= descriptors <= 2 < maps
    del index
    assert files() == [0, 0]


SHARED = """
import dataclasses, numpy as np, wgpukernels as wk
from wgpukernels.runtime.device import current_device
x, index = np.random.default_rng(0).standard_normal((200_000, 128), np.float32), wk.FlatIndex(128)
index.add(x[:9])
index.search(x[0], 1)
"""


def test_a_lost_device_recovers_from_the_file():
    script = """
current_device().limits = dataclasses.replace(current_device().limits, shares_host_memory=True)
index.add(x[9:40_000])
from tests.support import lose_device
lose_device(current_device())
try:
    index.search(x[0], 1)
except wk.DeviceError:
    print(type(index._contents.rows.host._slabs[0]).__name__, *index.search(x[19_999], 1).ids)
"""
    assert run_python("-c", SHARED + script).stdout.split() == ["FileSlab", "19999"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("step", [200_000, 2000])
def test_an_index_takes_little_more_anonymous_memory_than_its_size(step, tmp_path):
    script = f"""
import re
def anonymous():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before = anonymous()
for start in range(9, len(x), {step}):
    index.add(x[start : start + {step}])
print((anonymous() - before) / index.nbytes, current_device().limits.shares_host_memory)
"""
    ratio, shared = run_python("-c", SHARED + script, TMPDIR=str(tmp_path)).stdout.split()
    assert float(ratio) <= 1.2 or shared == "False"
    assert not list(tmp_path.iterdir())
