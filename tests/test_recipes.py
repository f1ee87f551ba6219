"""The recipes in docs/recipes.md work. tests/index/test_codecs.py follows the one for a storage type."""

import numpy as np

import wgpukernels as wk
from tests.recipes import follow_recipe
from tests.support import gaussian
from wgpukernels.metrics.table import METRICS
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.memory.transfer import download
from wgpukernels.runtime.submit.launcher import Batch


def test_adding_a_metric(monkeypatch):
    monkeypatch.setitem(METRICS, "clipped", follow_recipe("Adding a metric", monkeypatch)["clipped"])
    x, w = gaussian(70, 9), np.arange(9.0)
    terms = np.minimum(np.abs(x[:, None].astype(np.float64) - x), 1)
    expected = terms.sum(axis=2)
    np.testing.assert_allclose(wk.cdist(x, x, "clipped"), expected, 1e-5)
    np.testing.assert_allclose(wk.pdist(x, "clipped", w=w), (terms @ w)[np.triu_indices(70, 1)], 1e-5)
    np.testing.assert_allclose(wk.knn(x, x, 3, "clipped").distances, np.sort(expected)[:, :3], 1e-5)
    assert wk.radius_search(x, x, 5, "clipped")[0][-1] == np.count_nonzero(expected <= 5)
    np.testing.assert_allclose(wk.cdist(x + np.float64(1e6), x + np.float64(1e6), "clipped"), expected, 1e-5)


def test_adding_a_kernel(monkeypatch):
    scale, batch = follow_recipe("Adding a kernel", monkeypatch)["scale"], Batch(current_device())
    values, source, scaled = gaussian(1, 1000)[0], batch.scratch(1000), batch.scratch(1000)
    batch.write(source, values)
    scale(batch, source, scaled, 0.5)
    np.testing.assert_array_equal(download(batch, scaled).view(np.float32), values / 2)
