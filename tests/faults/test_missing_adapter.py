"""No usable adapter, or only OpenGL, gives advice and never a fallback."""

import os
import sys
from types import SimpleNamespace

import pytest

import wgpukernels as wk
from tests.support import run_python
from wgpukernels.__main__ import main
from wgpukernels.runtime import device
from wgpukernels.runtime.backend import adapters


@pytest.fixture
def machine(monkeypatch):
    """Gives a function that makes wgpu seem to find one adapter on each of some back ends."""

    def pretend(*backends, system="linux"):
        shared = {"device": "Some GPU", "adapter_type": "DiscreteGPU", "description": ""}
        found = [SimpleNamespace(info=shared | {"backend_type": each}) for each in backends]
        monkeypatch.setattr(adapters, "_all_adapters", lambda: found)
        monkeypatch.setattr(sys, "platform", system)

    monkeypatch.setattr(device, "_current", None)
    monkeypatch.setattr(sys, "argv", ["wgpukernels", "selftest"])
    monkeypatch.delenv("WGPUKERNELS_DEVICE", raising=False)
    return pretend


@pytest.mark.parametrize(
    ("system", "advice"), [("linux", "mesa-vulkan"), ("darwin", "macOS"), ("win32", "driver")]
)
def test_no_adapter_says_what_to_install(machine, system, advice):
    machine(system=system)
    with pytest.raises(wk.DeviceError, match=rf"no Metal, Vulkan or DirectX 12 adapter\. .*{advice}"):
        wk.pdist([[0], [1]])


def test_selftest_refuses_a_machine_with_only_opengl(machine, capsys):
    machine("OpenGL")
    assert wk.devices() == []
    assert main() == 1
    error = capsys.readouterr().err
    assert "only OpenGL (Some GPU), which is not supported" in error
    assert "apt install libvulkan1 mesa-vulkan-drivers" in error


@pytest.mark.parametrize("backends", [(), ("OpenGL",), ("OpenGL", "Vulkan")], ids=str)
@pytest.mark.parametrize(
    ("variable", "value"), [("WGPUKERNELS_DEVICE", "opengl"), ("WGPU_BACKEND_TYPE", "OpenGL")]
)
def test_selftest_refuses_a_request_for_opengl(machine, backends, variable, value, monkeypatch, capsys):
    machine(*backends)
    monkeypatch.setenv(variable, value)
    assert main() == 1
    error = capsys.readouterr().err
    assert variable in error and "asks for OpenGL, which is not supported" in error
    assert "apt install libvulkan1 mesa-vulkan-drivers" in error
    assert ("0: Some GPU (Vulkan)" in error) == ("Vulkan" in backends)


def test_a_named_device_overrides_wgpus_variable(machine, monkeypatch):
    machine("OpenGL", "Vulkan")
    monkeypatch.setenv("WGPU_BACKEND_TYPE", "OpenGL")
    for name in ("0", "vulkan"):
        assert adapters.choose_adapter(name).info.backend == "Vulkan"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be left with no adapter")
def test_selftest_without_a_vulkan_driver_runs_nothing():
    hidden = {"VK_DRIVER_FILES": os.devnull, "VK_ICD_FILENAMES": os.devnull}
    done = run_python("-m", "wgpukernels", "selftest", **hidden)
    assert done.returncode == 1 and "| Check" not in done.stdout
    assert "apt install libvulkan1 mesa-vulkan-drivers" in done.stderr
