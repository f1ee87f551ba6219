"""The choice between wgpu and Dawn, and what Dawn needs to behave as wgpu does. See `make test-dawn`."""

import gc
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import gaussian, only_under, run_python
from wgpukernels.__main__ import main
from wgpukernels.runtime.backend.library import runtime, webgpu
from wgpukernels.runtime.backend.matrices import MatrixShape
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.tuning.files import encoded, stored_tuning, tuning_path
from wgpukernels.runtime.tuning.table import Tuning

FIRST_CALL = """
import wgpukernels as wk
try:
    wk.pdist([[0], [1]])
except wk.DeviceError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("value", "start", "message"),
    [
        ("down", "", """must be "wgpu" or "dawn", got 'down'"""),
        ("dawn", "import sys; sys.modules['wgpudawn'] = None", 'pip install ".[dawn]"'),
        pytest.param(
            "dawn",
            "import sys; sys.modules['wgpudawn._lib'] = None",
            "wgpudawn could not be loaded",
            marks=only_under("dawn"),
        ),
    ],
)
def test_an_unusable_runtime_is_an_error_at_the_first_call(value, start, message):
    done = run_python("-c", start + FIRST_CALL, WGPUKERNELS_RUNTIME=value)
    assert message in done.stdout and not done.stderr


@pytest.mark.parametrize("value", ["", " WGPU "])
def test_wgpu_is_the_default_and_needs_no_dawn(value):
    script = FIRST_CALL + "import sys; assert 'wgpudawn' not in sys.modules"
    done = run_python("-c", script, WGPUKERNELS_RUNTIME=value)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_info_names_the_runtime_and_its_shapes(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["wgpukernels", "info"])
    for shapes, text in [((), "none"), ((MatrixShape("i8", "i32", 16, 8, 32, 32),), "16 x 8 x 32 i8 to i32")]:
        monkeypatch.setattr(
            current_device(), "limits", replace(current_device().limits, matrix_shapes=shapes)
        )
        assert main() == 0
        assert f"Runtime: {runtime.NAME}\nMatrix shapes: {text}\n" in capsys.readouterr().out


def test_only_dawn_has_shapes_and_only_with_optional_features(open_device):
    device = current_device()
    if runtime.NAME == "wgpu" or "llvmpipe" in device.info.name:
        assert bool(device.limits.matrix_shapes) == (runtime.NAME == "dawn")
    assert open_device({"max-bind-groups": 4}).limits.matrix_shapes == ()


def test_a_tuning_belongs_to_one_runtime(tmp_path, monkeypatch):
    info, entries, default_paths = current_device().info, [], set()
    monkeypatch.delenv("WGPUKERNELS_TUNING")
    for name, few in (("wgpu", 5), ("dawn", 7)):
        monkeypatch.setattr(runtime, "NAME", name)
        default_paths.add(tuning_path(info))
        (tmp_path / "tuning").write_bytes(contents := encoded(entries, info, Tuning(few_queries=few)))
        entries = json.loads(contents)["tunings"]
    assert len(default_paths) == 2
    # The files of earlier releases have just these keys, which also give their names.
    assert list(entries[0]["for"]) == ["adapter", "backend", "driver", "version"]
    monkeypatch.setenv("WGPUKERNELS_TUNING", str(tmp_path / "tuning"))
    for name, few in (("wgpu", 5), ("dawn", 7)):
        monkeypatch.setattr(runtime, "NAME", name)
        assert stored_tuning(info).few_queries == few


def test_each_thread_gets_its_own_errors():
    device, together = current_device().handle, threading.Barrier(4)

    def failures(size):
        together.wait()
        count = 0
        for _ in range(1000):
            try:
                device.create_buffer(size=size, usage=webgpu.BufferUsage.STORAGE)
            except webgpu.GPUError:
                count += 1
        return count

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(failures, [256, 1 << 50] * 2)) == [0, 1000] * 2


def test_a_failed_upload_can_be_collected():
    device = current_device().handle
    buffer = device.create_buffer(size=16, usage=webgpu.BufferUsage.STORAGE)
    with pytest.raises(webgpu.GPUError) as caught:
        device.queue.write_buffer(buffer, 0, np.zeros(4, np.uint32))
    caught.value.cycle = caught.value
    del caught
    gc.collect()


@only_under("dawn")
def test_dropped_buffers_make_room_at_once(open_device, monkeypatch):
    device, size = open_device().handle, 32 << 20
    create = type(device).create_buffer

    def on_a_small_card(device, **options):
        if runtime._extras().get_memory_usage(device)["allocator_used"] > size:
            raise webgpu.GPUOutOfMemoryError("no room")
        return create(device, **options)

    monkeypatch.setattr(type(device), "create_buffer", on_a_small_card)
    for _ in range(3):
        current_device().buffers.take(size // 4 + 1)
        current_device().buffers.release_idle()


@only_under("dawn")
def test_a_shape_needs_one_subgroup_size_and_types_that_wgsl_has(monkeypatch):
    def config(component, least, most):
        sizes = {"m": 8, "n": 4, "k": 2, "min_subgroup_size": least, "max_subgroup_size": most}
        return {"component_type": component, "result_component_type": "f32", **sizes}

    configs = [config("f32", 32, 64), config("f32", 32, 32), config("f16", 32, 32), config(7, 32, 32)]
    device, properties = current_device().handle, {"subgroup_matrix_configs": configs}
    monkeypatch.setattr(runtime._extras(), "get_adapter_properties", lambda _: properties)
    monkeypatch.setattr(device, "_features", set(runtime.MATRIX_FEATURES) - {"shader-f16"})
    assert runtime.matrix_shapes(device) == (MatrixShape("f32", "f32", 8, 4, 2, 32),)


@only_under("dawn")
@pytest.mark.parametrize("library", ["wgpu", "wgpudawn"])
@pytest.mark.parametrize("order", ["theirs(), ours()", "ours(), theirs()"])
def test_the_program_can_use_either_library_too(library, order):
    script = f"""
import sys, wgpu, {library} as library, wgpukernels as wk
def ours():
    return float(wk.pdist([[0], [3]])[0])
def theirs():
    device = library.gpu.request_adapter_sync().request_device_sync()
    buffer = device.create_buffer_with_data(data=bytes([3] * 4), usage=library.BufferUsage.COPY_SRC)
    return device.queue.read_buffer(buffer)[0]
assert ({order}, {order}) == (3, 3, 3, 3)
import wgpu as again
assert again is wgpu and wgpu.__name__ == "wgpu" and "dawn" not in type(wgpu.gpu).__module__
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


@only_under("dawn")
def test_files_pass_between_the_runtimes(tmp_path):
    x, path = gaussian(100, 8), tmp_path / "index"
    wk.hnsw_build(x[:50]).save(path)
    script = "import sys, wgpukernels as wk; from tests.support import gaussian\n"
    script += "index = wk.load_index(sys.argv[1]); index.add(gaussian(100, 8)[50:]); index.save(sys.argv[1])"
    done = run_python("-c", script, path, WGPUKERNELS_RUNTIME="wgpu")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(wk.load_index(path).search(x, 1).ids[:, 0], range(100))


@only_under("dawn")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be left with no adapter")
def test_a_driver_that_dawn_cannot_use_is_an_error_with_its_reason():
    done = run_python("-c", FIRST_CALL, VK_DRIVER_FILES=os.devnull, VK_ICD_FILENAMES=os.devnull)
    assert "(it said: " in done.stdout and "unset WGPUKERNELS_RUNTIME" in done.stdout and not done.stderr


@only_under("dawn")
def test_only_dawns_warnings_are_kept_from_the_user(capfd):
    with runtime._caught_warnings() as said:
        os.write(2, b"before\nWarning: no good.\n - While trying\n    at Here (a.cpp:1)\n\nafter\n")
    assert said == ["no good"] and capfd.readouterr().err == "before\nafter\n"
