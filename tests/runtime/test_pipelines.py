import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.shaders import pipelines, templates
from wgpukernels.runtime.shaders.bindings import assign_slots
from wgpukernels.runtime.shaders.pipelines import PipelineCache
from wgpukernels.runtime.shaders.templates import kernel
from wgpukernels.runtime.submit.launcher import Batch

FIELDS = tuple(
    (name, "u32")
    for name in ("first_group", "grid_width", "groups", "zero", "source_offset", "offset", "count")
)
LAYOUT = wk.LayoutKey(num_storage_buffers=2, num_uniform_buffers=1, num_readonly_storage=1)


def similarity(formula):
    return kernel("neighbors/similarity", formula=formula, threads=64)


def test_slots_and_the_layout_come_from_the_declarations():
    source, layout, buffers = assign_slots(
        "var<uniform> params: Params;\n"
        "var<storage, read_write> output: array<f32>;\n"
        "// var<storage, read> comment: array<f32>;\n"
        "var<workgroup> shares: array<f32, 4>;\n"
        "var<storage, read> rows: array<f32>;\n"
    )
    assert (layout, buffers) == (LAYOUT, ("rows", "output"))
    slots = re.findall(r"@group\(0\) @binding\((\d)\) var<.*> (\w+):", source)
    assert slots == [("2", "params"), ("1", "output"), ("0", "rows")]


@pytest.mark.parametrize("names", [["scores"], ["distances", "scores", "spare"], ["distances", "score"]])
def test_a_launch_must_name_exactly_the_kernels_buffers(names):
    batch = Batch(current_device())
    buffers = {name: batch.scratch(1).buffer for name in names}
    with pytest.raises(TypeError, match=r"similarity\.wgsl binds \['distances', 'scores'\]"):
        batch.launch(
            similarity("1.0"), buffers, groups=1, params={"source_offset": 0, "offset": 0, "count": 1}
        )


def test_layout_key_is_a_frozen_value():
    assert {LAYOUT: "found"}[wk.LayoutKey(2, 1, 1)] == "found"
    with pytest.raises(dataclasses.FrozenInstanceError):
        LAYOUT.num_storage_buffers = 3
    with pytest.raises(ValueError, match="num_readonly_storage"):
        wk.LayoutKey(1, 1, 2)


def test_new_sizes_compile_nothing():
    wk.cdist(gaussian(3, 5), gaussian(4, 5), "cosine")
    before = wk.cache_info()
    wk.cdist(gaussian(130, 77), gaussian(9, 77), "cosine")
    wk.pdist(gaussian(20, 8), "cosine")
    after = wk.cache_info()
    assert after.hits > before.hits
    assert after._replace(hits=0) == before._replace(hits=0)


def test_the_cache_is_bounded_and_keyed_by_template_inputs():
    cache = PipelineCache(current_device().handle, current_device().limits, capacity=2)
    for formula in ("1.0", "2.0", "1.0", "3.0", "1.0", "2.0"):
        cache.get(similarity(formula), FIELDS)
    assert cache.info() == (2, 4, 2, 1)


def test_threads_that_miss_together_compile_once():
    cache = PipelineCache(current_device().handle, current_device().limits)
    with ThreadPoolExecutor(8) as pool:
        pipelines = set(pool.map(lambda _: cache.get(similarity("1.0"), FIELDS).handle, range(8)))
    assert len(pipelines) == cache.info().misses == 1


def test_kernels_without_bounds_checks_give_the_same_bits(open_device, monkeypatch, tune):
    """Every other test runs with the checks."""
    x, results, unchecked = gaussian(131, 259), [], []
    x[:9] = x[-9:] + 1e-3
    compile_unchecked = pipelines.runtime.unchecked_module
    monkeypatch.setattr(
        pipelines.runtime, "unchecked_module", lambda *args: unchecked.append(1) or compile_unchecked(*args)
    )
    for trusts in (False, True):
        monkeypatch.setattr(pipelines, "TRUSTS_KERNELS", trusts)
        open_device()
        tune(expansion_terms=0, expansion_rows=0, expansion_dim=0, expansion_cancelled_share=1.0)
        results.append([np.asarray(wk.cdist(wk.to_device(x[:70]), wk.to_device(x))), wk.pdist(x, "cosine")])
        assert bool(unchecked) == trusts
    for checked, trusted in zip(*results, strict=True):
        np.testing.assert_array_equal(checked, trusted)


def test_a_compile_error_shows_numbered_source(monkeypatch):
    monkeypatch.setattr(templates, "render", lambda *_: assign_slots("// fine\nnot wgsl"))
    with pytest.raises(wk.DeviceError, match=r"(?s)broken\.wgsl.*   2 not wgsl"):
        PipelineCache(current_device().handle, current_device().limits).get(kernel("broken"), FIELDS)
