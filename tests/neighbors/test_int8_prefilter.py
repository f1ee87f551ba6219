"""The int8 prefilter is for large searches on some cards. Here it is forced on for small ones."""

from functools import partial

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import assert_nearest, gaussian, search_distances
from wgpukernels.inputs.rows import Rows
from wgpukernels.metrics.table import METRICS
from wgpukernels.neighbors.int8_prefilter import int8_prefilter
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.runtime.submit.launcher import Batch
from wgpukernels.tiles.packing import RIGHT

SUPPORTED = ["euclidean", "sqeuclidean", "cosine", "dot"]
ROWS, DIM = 3001, 37


def spoilt(scale):
    x = gaussian(ROWS, DIM)
    x[::50] *= scale
    return x


def misrounded():
    """Every value is almost half a step from a byte, and always away from the other rows."""
    x = np.sign(gaussian(ROWS, DIM)) * (20.499 + (gaussian(ROWS, 1, 1) > 0) * 0.002)
    x[:, 0] = 127
    return x.astype(np.float32)


DATA = {
    "normal": gaussian(ROWS, DIM),
    "offset": gaussian(ROWS, DIM) + 1000,
    "integers": np.random.default_rng(0).integers(0, 3, (ROWS, DIM)).astype(np.float32),
    "wide column": gaussian(ROWS, DIM) * np.float32([300] + [1] * (DIM - 1)),
    "uneven norms": gaussian(ROWS, DIM) * np.exp(3 * gaussian(ROWS, 1, 1)),
    "misrounded": misrounded(),
    "zero rows": spoilt(0),
    "tiny rows": spoilt(1e-30),
    "huge rows": spoilt(1e17),
    "all tiny": gaussian(ROWS, DIM) * np.float32(1e-13),
}


@pytest.fixture
def turn_on(tune):
    return partial(tune, int8_prefilter=True, int8_terms=0, int8_queries=33, int8_rows_per_group=30)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("metric", SUPPORTED)
def test_no_row_is_nearer_than_its_bound(metric, name):
    x, queries = DATA[name], DATA[name][:70]
    batch = Batch(current_device())
    prefilter = int8_prefilter(batch.device.limits, batch.tuning, METRICS[metric], DIM)
    left, right = (Rows("x", each).stage(batch, range(len(each))) for each in (queries, x))
    minima = batch.scratch(len(queries) * prefilter.groups_in(ROWS))
    prefilter.find_minima(batch, left, prefilter.pack(batch, right, RIGHT), ROWS, minima.buffer)
    bounds = download(batch, minima).view(np.float32).reshape(len(queries), -1)
    grouping, rows = prefilter.grouping, np.arange(ROWS)
    bounds = bounds[:, rows // grouping.span * grouping.spacing + rows % grouping.spacing]
    assert not (bounds > search_distances(queries, x, metric)).any()
    assert np.isnan(bounds).any() == (name == "huge rows" and metric != "cosine")


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("metric", SUPPORTED)
def test_results_keep_their_bits(metric, name, turn_on):
    x = DATA[name]
    expected = wk.knn(x[:70], x, 5, metric)
    turn_on(trial_unproven_share=1)
    np.testing.assert_array_equal(wk.knn(x[:70], x, 5, metric), expected)


@pytest.mark.parametrize("metric", SUPPORTED)
def test_it_settles_ordinary_data_and_is_dropped_where_it_cannot(metric, turn_on, launches):
    turn_on()
    found = wk.knn(gaussian(200, DIM, 1), DATA["normal"], 5, metric)
    assert_nearest(found, gaussian(200, DIM, 1), DATA["normal"], metric)
    assert launches["int8_prefilter"] == 2 and "prefilter" not in launches
    # The rows are packed once. The trial and the search each prepare and pack their queries.
    assert launches["pack"] == 5
    launches.clear()
    wk.knn(DATA["offset"][:200], DATA["offset"], 5, metric)
    assert launches["int8_prefilter"] == 1


@pytest.mark.parametrize("storage", ["float32", "float16"])
def test_an_index_with_removed_rows(profile, storage, turn_on):
    turn_on()
    x, queries = gaussian(6000, 24).astype(storage), gaussian(100, 24, 1)
    index = wk.FlatIndex(24, "cosine", storage=storage)
    ids = index.add(x)
    index.remove(ids[::7])
    kept = np.delete(ids, ids[::7])
    assert_nearest(index.search(queries, 3), queries, x[kept].astype(np.float32), "cosine", kept)


def test_a_radius_and_bad_rows(turn_on):
    x = DATA["normal"].copy()
    expected = wk.radius_search(x[:70], x, 5.5)
    turn_on()
    for got, wanted in zip(wk.radius_search(x[:70], x, 5.5), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    x[2999, 36] = np.inf
    for metric in SUPPORTED:
        with pytest.raises(ValueError, match="row 2999 of vectors"):
            wk.knn(x[:70], x, 5, metric)
