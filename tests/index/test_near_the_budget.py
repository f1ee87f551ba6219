"""An index that fills most of the memory budget can still reclaim its removed rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_connected, assert_nearest, filled, gaussian, node_count


@pytest.fixture
def budget(open_device, monkeypatch):
    def limit(size):
        monkeypatch.setenv("WGPUKERNELS_MEMORY", str(size))
        return open_device()

    return limit


@pytest.mark.parametrize("host_copy", ["1", "0"])
def test_an_emptied_index_takes_rows_again(budget, monkeypatch, host_copy):
    budget(32_000_000)
    monkeypatch.setenv("WGPUKERNELS_HOST_COPY", host_copy)
    x = gaussian(100_000, 64)
    index = filled("flat", x)
    index.remove(range(60_000))
    assert index.nbytes < 0.42 * x.nbytes
    assert_nearest(index.search(x[:2], 3), x[:2], x[60_000:], ids=np.arange(60_000, 100_000))
    index.remove(index.ids)
    np.testing.assert_array_equal(index.get(index.add(x[:30_000])), x[:30_000])


@pytest.mark.parametrize("rows", [62_000, 100_000])
def test_replacing_goes_on_for_ever(budget, rows):
    budget(32_000_000)
    x = gaussian(rows, 64)
    index = filled("flat", x)
    for first in range(0, 60_000, 2000):
        x[first : first + 2000] += 1
        index.add(x[first : first + 2000], range(first, first + 2000), replace=True)
    index.compact()
    index.compact()
    np.testing.assert_array_equal(index.get(range(rows)), x)
    assert index.search(x[7], 1).ids == 7 and index.nbytes < 1.05 * x.nbytes


def test_reclaiming_waits_for_searches(budget):
    budget(16_000_000)
    x, done = gaussian(31_000, 64), Event()
    index = filled("flat", x)

    def search():
        while not done.wait(0.002):
            assert index.search(x[-1], 1).ids == 30_999

    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            for first in range(0, 20_000, 1000):
                index.add(x[:1000], range(first, first + 1000), replace=True)
        finally:
            done.set()
        for each in searches:
            each.result()
    assert index._contents.table.count < 36_000


def test_a_kept_error_holds_no_rows(budget):
    budget(32_000_000)
    x = gaussian(100_000, 64)
    index = filled("flat", x)
    with pytest.raises(ValueError, match="NaN") as kept:
        index.search(x[0] * np.nan, 1)
    index.remove(range(20_000))
    assert kept.value and index.nbytes < 0.85 * x.nbytes and index.search(x[-1], 1).ids == 99_999


def test_a_loaded_index_fits_once_rows_are_removed(budget):
    x = gaussian(40_000, 64)
    pickled = pickle.dumps(filled("flat", x))
    budget(8_000_000)
    index = pickle.loads(pickled)
    with pytest.raises(wk.DeviceError, match="budget"):
        index.search(x[0], 1)
    index.remove(range(30_000))
    assert index.search(x[-1], 1).ids == 39_999


def test_a_graph_reclaims_with_no_room_for_a_copy(budget):
    device, x = budget(8_000_000), gaussian(1500, 512)
    index = filled("hnsw", x)
    ballast = wk.to_device(np.zeros((8_000_000 - device.buffers.used_bytes) // 4 - 500_000, np.float32))
    index.remove(range(200))
    assert node_count(index) == 1300
    assert_connected(index)
    del ballast
    assert (index.search(x[200:250], 1, ef=200).ids.ravel() == np.arange(200, 250)).mean() > 0.9


def test_a_quantized_index_gains_an_axis_with_no_room_for_a_copy(budget):
    budget(8_000_000)
    x, later = gaussian(32_000, 128) + 10, gaussian(100, 128, 1) + np.tile(np.float32([10, -10]), 64)
    index = filled("flat", x, storage="int8")
    before = index.get(range(0, 32_000, 100))
    added = index.add(later)
    np.testing.assert_array_equal(index.get(range(0, 32_000, 100)), before)
    assert np.abs(index.get(added) - later).max() < 0.05


def test_what_cannot_fit_is_refused_before_it_is_read(budget, monkeypatch):
    budget(32_000_000)
    monkeypatch.setattr("wgpukernels.index.ids.table.IdTable.fresh_ids", None)
    with pytest.raises(wk.DeviceError, match=r"85\.8 GiB is more than"):
        wk.FlatIndex(768).add(np.broadcast_to(np.float32(1), (3 * 10**7, 768)))
