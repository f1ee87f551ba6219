"""The choice of DirectX 12's compiler. wgpu's instances are real, and their DirectX adapters are made up."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import wgpu
from wgpu.backends import wgpu_native
from wgpu.backends.wgpu_native import _helpers, extras

import wgpukernels as wk
from tests.support import only_under, run_python
from wgpukernels.runtime.backend import adapters, dxc
from wgpukernels.runtime.device import current_device

pytestmark = only_under("wgpu")


def adapter(kind, fault=None):
    def compile_kernel(**_):
        if fault == "unsigned":
            raise wgpu.GPUInternalError("the shader is not signed")

    def open_device():
        assert kind == "CPU", "a trial woke the GPU"
        if fault == "no device":
            raise RuntimeError("Request device failed")
        return SimpleNamespace(create_shader_module=lambda code: code, create_compute_pipeline=compile_kernel)

    return SimpleNamespace(info={"adapter_type": kind}, request_device_sync=open_device)


# What wgpu lists with a compiler. A made-up DXC's file has one of these names in it.
FOUND = {
    "fxc": [adapter("DiscreteGPU"), adapter("CPU")],
    "good": [adapter("DiscreteGPU"), adapter("CPU")],
    "cannot load": [],
    "hides an old GPU": [adapter("CPU")],
    "no device": [adapter("DiscreteGPU"), adapter("CPU", "no device")],
    "unsigned": [adapter("DiscreteGPU"), adapter("CPU", "unsigned")],
}
FAULTS = [name for name in FOUND if name not in ("fxc", "good")]


@pytest.fixture
def instances(tmp_path, monkeypatch):
    """Start a machine with no DXC and no instance, and give the options of each instance that is made."""
    made, set_extras = [], extras.set_instance_extras

    def record(**options):
        set_extras(backends=["Metal" if sys.platform != "darwin" else "DX12"])  # loads no driver
        made.append(options)

    def listed():
        return FOUND[Path(made[-1]["dxc_path"]).read_text() if "dxc_path" in made[-1] else "fxc"]

    monkeypatch.setattr(_helpers, "_the_instance", None)
    monkeypatch.setattr(extras, "set_instance_extras", record)
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", listed)
    monkeypatch.setattr(wgpu_native, "lib_path", str(tmp_path / "wgpu/wgpu_native.dll"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python/python.exe"))
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", str(tmp_path / "on path")]))
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return made


def install(folder, behaviour="good"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dxcompiler.dll").write_text(behaviour)
    return str(folder / "dxcompiler.dll")


def install_sdk(root, version, behaviour="good"):
    for processor in ("x86", "x64", "arm64"):
        install(root / "Windows Kits/10/bin" / version / processor, behaviour)


def choose():
    return dxc.choose_compiler.__wrapped__()


@pytest.mark.parametrize("folder", ["wgpu", "python", "on path"])
def test_a_dxc_is_found_and_comes_before_the_sdks(folder, instances, tmp_path):
    install_sdk(tmp_path, "10.0.26100.0")
    path = install(tmp_path / folder)
    assert choose() == f"DXC ({path})"
    assert instances[-1] == {"dx12_compiler": "dxc", "dxc_path": path} and _helpers._the_instance


def test_the_newest_sdk_that_works_is_used(instances, tmp_path):
    install_sdk(tmp_path, "10.0.9600.0")
    install_sdk(tmp_path, "10.0.22621.0")
    install_sdk(tmp_path, "10.0.26100.0", "cannot load")
    assert "10.0.22621.0" in choose() and "10.0.22621.0" in instances[-1]["dxc_path"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_dxc_leaves_fxc_and_every_back_end(fault, instances, tmp_path):
    install(tmp_path / "on path", fault)
    assert choose() == "FXC"
    assert instances[-1] == {"dx12_compiler": "fxc"} and _helpers._the_instance


def test_the_working_folder_is_not_searched(instances, tmp_path):
    install(tmp_path)
    assert choose() == "FXC" and instances == [{"dx12_compiler": "fxc"}]


def test_the_programs_own_instance_is_left_alone(instances, tmp_path):
    install(tmp_path / "on path")
    extras.set_instance_extras(flags=["Debug"])
    theirs = _helpers._the_instance
    assert "chosen by the program" in choose()
    assert _helpers._the_instance is theirs and instances == [{"flags": ["Debug"]}]


def test_an_interrupted_trial_leaves_no_instance(instances, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    install(tmp_path / "on path")
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        choose()
    assert len(instances) == 1 and _helpers._the_instance is None


def test_only_directx_has_a_compiler_to_name():
    for each in adapters.find_adapters():
        name = each.dx12_compiler
        assert name[:3] in ("DXC", "FXC") if each.info.backend == "D3D12" else name is None


def test_a_damaged_dxc_costs_no_adapter(tmp_path):
    """Nothing is made up here. Off Windows, wgpu finds no DirectX adapter in the trial."""
    install(tmp_path, "not a library")
    script = "import wgpukernels as wk; from wgpukernels.runtime.backend import dxc\n"
    script += "print(dxc.choose_compiler(), wk.devices())"
    done = run_python("-c", script, PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    compiler = dxc.choose_compiler() if sys.platform == "win32" else "FXC"
    assert done.stdout == f"{compiler} {wk.devices()}\n"


def test_a_trial_works_on_a_real_adapter_whose_instance_is_gone():
    """This machine's back end stands in for DirectX 12."""
    backend = current_device().info.backend.replace("D3D12", "DX12")
    script = f"""
import wgpukernels as wk
from wgpu.backends.wgpu_native import extras
from wgpukernels.runtime.backend import dxc
set_extras = extras.set_instance_extras
extras.set_instance_extras = lambda **_: set_extras(backends=[{backend!r}])
print(dxc._works("dxcompiler.dll"), wk.devices() != [])
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stdout) == (0, "True True\n"), done.stderr
