"""Every test runs on a real adapter. Those that take `profile` also run on two restricted devices."""

import gc
import hashlib
import os
import threading
from collections import Counter
from dataclasses import replace
from functools import cache, partial, wraps
from pathlib import Path

import pytest

from tests.support import EAGER_TREES, has_timestamps
from wgpukernels.index.search import plan, runner
from wgpukernels.index.search.searcher import Searcher
from wgpukernels.runtime import device as device_module
from wgpukernels.runtime.backend.adapters import find_adapters
from wgpukernels.runtime.device import Device, current_device
from wgpukernels.runtime.shaders import pipelines, templates
from wgpukernels.runtime.submit.launcher import Batch

WEBGPU_DEFAULTS = {
    "max-bind-groups": 4,
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-workgroups-per-dimension": 65_535,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffers-per-shader-stage": 12,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
PROFILES = {
    "defaults": WEBGPU_DEFAULTS,
    # wgpu enforces this limit too, so an operation that fails to chunk is an error.
    "tiny": {"max-storage-buffer-binding-size": 64 << 10},
}


def pytest_addoption(parser):
    parser.addoption("--save-shaders", type=Path, help="write each shader that is compiled to this folder")


def pytest_configure(config):
    # A file that does not exist, so that no test depends on whether this machine has been tuned.
    os.environ["WGPUKERNELS_TUNING"] = str(Path(__file__).with_name("no such tuning.json"))
    # For workers and other child processes, where idle BLAS and OpenMP threads would spin on the cores that
    # a software adapter needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    pipelines.TRUSTS_KERNELS = False
    folder = config.getoption("--save-shaders")
    if folder is None:
        return
    folder = folder.resolve()  # some tests change directory
    folder.mkdir(parents=True, exist_ok=True)
    render = templates.render

    @wraps(render)
    def render_and_save(kernel, fields):
        shader = render(kernel, fields)
        source = shader.source
        (folder / f"{kernel.name}-{hashlib.sha1(source.encode()).hexdigest()[:10]}.wgsl").write_text(source)
        return shader

    templates.render = render_and_save


def pytest_collection_modifyitems(items):
    # The longest test goes first. At the end, the other worker would stand idle while it ran.
    items.sort(key=lambda item: item.name != "test_selftest_runs_every_kernel")


def pytest_collection_finish():
    # The library collects garbage whenever memory runs out, which some tests bring about hundreds of times.
    # Each collection would otherwise walk all the tests and all the packages that they import.
    gc.collect()
    gc.freeze()


@cache
def restricted_device(name):
    return Device(find_adapters()[current_device().info.index], PROFILES[name])


def make_current(name, monkeypatch):
    if name != "native":
        monkeypatch.setattr(device_module, "_current", restricted_device(name))
    return current_device()


@pytest.fixture(params=["native", *PROFILES])
def profile(request, monkeypatch):
    return make_current(request.param, monkeypatch)


@pytest.fixture
def tiny(monkeypatch):
    return make_current("tiny", monkeypatch)


@pytest.fixture
def defaults(monkeypatch):
    return make_current("defaults", monkeypatch)


@pytest.fixture
def open_device(monkeypatch):
    """Give a function that opens the adapter anew, as a new process would, and makes that device current."""

    # Now, or the shared device could open with what the test puts in the environment.
    adapter = find_adapters()[current_device().info.index]

    def opened(limits=None):
        device = Device(adapter, limits)
        monkeypatch.setattr(device_module, "_current", device)
        return device

    return opened


@pytest.fixture
def tune(monkeypatch):
    """Give a function that changes fields of the current device's tuning for this test."""

    def change(**fields):
        device = current_device()
        monkeypatch.setattr(device, "tuning", replace(device.tuning, **fields))

    return change


@pytest.fixture
def timestamps():
    if not has_timestamps():
        pytest.skip("this adapter has no timestamp queries")


@pytest.fixture
def launches(monkeypatch):
    """Count each kernel's launches by its name. Unlike `wk.profile`, this works on every adapter."""
    counts, launch = Counter(), Batch.launch

    def counted(batch, kernel, buffers, *, groups, **arguments):
        counts.update([kernel.name] if groups else [])
        return launch(batch, kernel, buffers, groups=groups, **arguments)

    monkeypatch.setattr(Batch, "launch", counted)
    return counts


@pytest.fixture
def round_trips(monkeypatch):
    """The thread of each submission that is waited for."""
    threads, request = [], Batch.request

    def noted(*arguments, **options):
        threads.append(threading.current_thread())
        return request(*arguments, **options)

    monkeypatch.setattr(Batch, "request", noted)
    return threads


@pytest.fixture
def walk_only(monkeypatch):
    """Fails a test whose HNSW search falls back on exact search."""

    plan_search = runner.plan_search

    def planned(index, *arguments):
        passes = plan_search(index, *arguments)
        if index.is_graph and not passes[0].beam:
            pytest.fail("exact search answered")
        return passes

    monkeypatch.setattr(runner, "plan_search", planned)
    monkeypatch.setattr(runner, "ExactSearch", lambda *_: pytest.fail("exact search answered"))


@pytest.fixture
def unshared(monkeypatch):
    """Give a function after which each search runs alone, as a large batch does: by walks or exact search."""

    def begin():
        monkeypatch.setattr(plan, "_fits_one_launch", lambda *_: False)
        monkeypatch.setattr(Searcher, "_routes_for", lambda *_: {})

    return begin


@pytest.fixture
def trees(tune):
    """Give a function that makes the current device prune any search of short rows."""
    return partial(tune, **EAGER_TREES)


@pytest.fixture
def int8_copy(tune):
    """Gives a flat index of any size its int8 copy, on any adapter."""
    tune(int8_prefilter=True, int8_copy_values=0, int8_dim=0)
