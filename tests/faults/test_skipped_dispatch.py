"""Metal silently skips a pipeline's dispatches if its workgroup is too large. No result may come of that."""

import numpy as np
import pytest

import wgpukernels as wk
from tests.faults.calls import CALLS, INDEX_CALLS, KINDS, X, assert_state, sample_index
from tests.support import QUICK, assert_distances, gaussian
from wgpukernels.runtime.backend.native import Encoder
from wgpukernels.runtime.shaders.pipelines import PipelineCache


@pytest.fixture
def skipping(monkeypatch):
    """Give a function that makes a call as if for the first time, and skips one kernel's dispatches."""
    dispatch, get = Encoder.dispatch, PipelineCache.get

    def call_without(name, call):
        used = {}

        def unproven(*arguments):
            pipeline = get(*arguments)
            if used.setdefault(pipeline.handle, pipeline) is pipeline and pipeline.handle.label == name:
                pipeline.has_run.clear()
            return pipeline

        def dispatch_others(encoder, pipeline, *rest):
            if pipeline.label != name:
                dispatch(encoder, pipeline, *rest)

        with monkeypatch.context() as patch:
            patch.setattr(PipelineCache, "get", unproven)
            patch.setattr(Encoder, "dispatch", dispatch_others)
            call()
        return {handle.label for handle in used}

    return call_without


@pytest.mark.parametrize("name", CALLS)
def test_every_kernel_of_every_call_is_missed(name, skipping):
    def call():
        return np.asarray(CALLS[name](wk.to_device(np.abs(X))))

    expected, kernels = call(), skipping(None, call)
    for kernel in kernels:
        with pytest.raises(wk.DeviceError, match=rf"skips (\S+/{kernel}\.wgsl|this Kernel)"):
            skipping(kernel, call)
    np.testing.assert_array_equal(call(), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_stays_as_it_was(kind, skipping):
    index, spare, add = sample_index(kind), sample_index(kind), INDEX_CALLS["add a few"]
    before, kernels = index.__getstate__(), skipping(None, lambda: add(spare))
    assert kernels
    for kernel in kernels:
        with pytest.raises(wk.DeviceError, match="skips"):
            skipping(kernel, lambda: add(index))
        assert_state(index, before)


def test_reclaiming_does_not_hide_it(skipping):
    index = wk.hnsw_build(gaussian(500, 8), **QUICK)
    with pytest.raises(wk.DeviceError, match=r"skips hnsw/build/repair\.wgsl"):
        skipping("repair", lambda: index.remove(range(400, 500)))
    assert len(index) == 500


def test_a_new_device_proves_each_pipeline_once(open_device, monkeypatch):
    open_device()
    dispatch, labels = Encoder.dispatch, []
    with monkeypatch.context() as patch, pytest.raises(wk.DeviceError, match=r"skips tiles/pairs\.wgsl"):
        patch.setattr(Encoder, "dispatch", lambda *given: given[1].label == "pairs" or dispatch(*given))
        wk.cdist(X, X, "cosine")
    monkeypatch.setattr(Encoder, "dispatch", lambda *given: labels.append(given[1].label) or dispatch(*given))
    counts = []
    for _ in range(3):
        labels.clear()
        assert_distances(wk.cdist(X, X, "cosine"), X, X, "cosine")
        counts.append(labels.count("pairs"))
    assert counts[0] - 1 == counts[1] == counts[2]


@pytest.mark.parametrize(
    ("declarations", "kind", "statement"),
    [
        ("", "array<f32>", "y[1] += 1.0;"),
        ("", "array<f32, 16>", "y[1] += 1.0;"),
        ("alias Row = vec4f;", "array<Row>", "y[0].y += 1.0;"),
        ("", "mat4x4f", "y[0][1] += 1.0;"),
        ("struct S { n: atomic<i32>, rest: array<f32> }", "S", "y.rest[0] += 1.0;"),
        ("struct S { @size(4 * (1 + 1)) a: array<f32, (4 >> 1)>, b: f32 }", "S", "y.a[1] += 1.0;"),
    ],
)
def test_a_users_kernel_raises_and_its_dry_run_changes_nothing(declarations, kind, statement, skipping):
    kernel = wk.Kernel(
        f"{declarations} var<storage, read_write> y: {kind}; "
        f"@compute @workgroup_size(1) fn main() {{ {statement} }}"
    )
    y = wk.to_device(np.full(16, 5))
    with pytest.raises(wk.DeviceError, match=r"skips this Kernel.*smaller @workgroup_size"):
        skipping("kernel", lambda: kernel(1, y=y))
    kernel(1, y=y)
    np.testing.assert_array_equal(y, [5, 6, *[5] * 14])
