"""`python -m wgpukernels tune`, its file, and the tunings of devices that have none."""

import json
import sys
from dataclasses import asdict, fields, replace

import numpy as np
import pytest

import wgpukernels as wk
from tests.runtime.test_tuning import check_distances, check_graph, check_search
from wgpukernels.__main__ import main
from wgpukernels.diagnostics import tuner, workloads
from wgpukernels.diagnostics.tuner import Stage, Tuner
from wgpukernels.diagnostics.workloads import Workload, Workloads
from wgpukernels.runtime.backend.adapters import DeviceInfo
from wgpukernels.runtime.backend.matrices import MatrixShape
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.tuning.defaults import default_tuning
from wgpukernels.runtime.tuning.files import encoded, stored_tuning, tuning_path
from wgpukernels.runtime.tuning.table import Tuning

TUNED = Tuning(light_threads=(4, 8), few_queries=9)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPUKERNELS_TUNING", str(tmp_path / "new folder" / "tuning.json"))
    return tmp_path / "new folder" / "tuning.json"


def run(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["wgpukernels", command])
    return main()


@pytest.fixture
def made_up(monkeypatch):
    """One stage, where fewer `few_queries` are faster, but 2 gives a wrong answer and 1 does not compile."""

    def call():
        if (few := current_device().tuning.few_queries) == 1:
            raise wk.DeviceError("the GPU could not compile\nsource")
        clock[0] += few
        return few

    clock, workload = [0.0], Workload("made up", call, lambda few: few != 2)
    stage = Stage(lambda _: workload, [[{"few_queries": few} for few in (64, 8, 2, 1, 16, -1)]])
    monkeypatch.setattr(tuner, "STAGES", (stage,))
    monkeypatch.setattr(tuner.time, "perf_counter", lambda: clock[0] + tuner.time.monotonic())
    monkeypatch.setattr(Tuner, "_sized", lambda _: None)


def test_the_fastest_right_candidate_is_stored_and_then_used(made_up, path, open_device, monkeypatch, capsys):
    assert run("info", monkeypatch) == 0
    assert "Tuning: the defaults" in capsys.readouterr().out
    assert run("tune", monkeypatch) == 0
    out, bar = capsys.readouterr()
    assert "4.00x" in out and "few_queries=8" in out and str(path) in out and "candidates" in bar
    assert "2}: made up gave a wrong answer" in out and "1}: the GPU could not compile\n" in out
    assert open_device().tuning.few_queries == 8
    assert run("info", monkeypatch) == 0
    assert f"Tuning: stored in {path}" in capsys.readouterr().out


@pytest.mark.parametrize(("seconds_on_units", "has_units"), [(0.5, True), (2, True), (2, False)])
def test_matrix_units_are_on_where_they_win(seconds_on_units, has_units, monkeypatch):
    def made_up_for(field):
        def call():
            clock[0] += seconds_on_units if getattr(device.tuning, field) else 1

        return lambda _, name: Workload(name, call, lambda _: True)

    device, clock = current_device(), [0.0]
    shapes = (MatrixShape("i8", "i32", 8, 8, 8, 8),) * has_units
    monkeypatch.setattr(device, "limits", replace(device.limits, matrix_shapes=shapes))
    monkeypatch.setattr(tuner, "STAGES", [stage for stage in tuner.STAGES if stage.needs_units])
    monkeypatch.setattr(tuner.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Workloads, "search", made_up_for("matrix_units"))
    monkeypatch.setattr(Workloads, "matrix", made_up_for("float_units"))
    monkeypatch.setattr(Tuner, "_sized", lambda _: Workloads(0, device.limits))
    searching = Tuner(device, replace(device.default_tuning, matrix_units=True, float_units=True))
    searching.run(60, lambda: None)
    stays_on = seconds_on_units < 1 or not has_units
    assert (searching.best.matrix_units, searching.best.float_units) == (stays_on, stays_on)
    assert len(searching.workloads) == 2 * has_units


def test_other_devices_entries_and_other_files_are_kept(made_up, path, monkeypatch):
    path.parent.mkdir()
    path.write_text("someone's notes")
    other = current_device().info._replace(name="another card")
    assert run("tune", monkeypatch) == 0
    assert path.with_name("tuning.json.old").read_text() == "someone's notes"
    path.write_bytes(encoded([], other, TUNED))
    assert run("tune", monkeypatch) == 0
    assert asdict(stored_tuning(other)) == asdict(TUNED)
    assert stored_tuning(current_device().info).few_queries == 8


def test_a_path_that_cannot_be_written_fails_at_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WGPUKERNELS_TUNING", str(tmp_path))
    monkeypatch.setattr(Tuner, "run", lambda *_: pytest.fail("it measured"))
    assert run("tune", monkeypatch) == 1
    assert "must name a regular file" in capsys.readouterr().err


def test_each_adapter_driver_and_version_has_its_own_file(monkeypatch):
    monkeypatch.delenv("WGPUKERNELS_TUNING")
    info = current_device().info
    paths = {tuning_path(info._replace(**{name: "other"})) for name in ("name", "backend", "driver")}
    paths |= {tuning_path(info), tuning_path(info._replace(index=7))}
    monkeypatch.setattr("wgpukernels.runtime.tuning.files.__version__", "9")
    assert len(paths | {tuning_path(info)}) == 5


def changed(part, **values):
    def change(good):
        contents = json.loads(good)
        contents["tunings"][0][part] |= values
        return json.dumps(contents).encode()

    return change


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda good: good[:-40], "damaged"),
        (lambda good: b"", "damaged"),
        (lambda good: b"\xff\x00\xfe" * 9, "damaged"),
        (lambda good: b"[" * 100_000, "damaged"),
        (lambda good: b"[1]", "not a tuning file"),
        (lambda good: b'{"format": "wgpukernels tuning", "tunings": [3]}', "not a tuning file"),
        (changed("for", driver="older"), "another adapter, driver or version"),
        (changed("for", version="0.0.1"), "another adapter, driver or version"),
        (changed("tuning", tile_height=48), "tile_height must be in"),
        (changed("tuning", unrolled="yes"), "unrolled must be"),
        (changed("tuning", selection_shapes=[[1]]), "SelectionShape"),
        (changed("tuning", selection_shapes=3), "int"),
        (changed("tuning", colour=3), "damaged"),
    ],
)
def test_a_damaged_or_foreign_file_is_ignored_with_a_warning(damage, reason, path, open_device):
    path.parent.mkdir()
    path.write_bytes(damage(encoded([], current_device().info, TUNED)))
    with pytest.warns(UserWarning, match=f"ignoring the tuning file .*tuning.json: .*{reason}"):
        device = open_device()
    assert device.tuning is device.default_tuning


def test_a_file_that_lacks_a_field_keeps_the_others(path):
    contents = json.loads(encoded([], current_device().info, TUNED))
    del contents["tunings"][0]["tuning"]["nests_stages"]
    path.parent.mkdir()
    path.write_text(json.dumps(contents))
    assert asdict(stored_tuning(current_device().info)) == asdict(TUNED)


def test_the_candidates_name_real_fields():
    named = {name for stage in tuner.STAGES for group in stage.groups for each in group for name in each}
    assert named < {field.name for field in fields(Tuning)}


@pytest.mark.parametrize("name", ["cdist", "knn", "topk"])
def test_the_workloads_notice_a_wrong_answer(name, monkeypatch):
    def made():
        sized = Workloads(0, current_device().limits)
        return {
            "cdist": lambda: sized.matrix("cosine"),
            "knn": lambda: sized.search("", 1),
            "topk": sized.selection,
        }[name]()

    workload = made()
    assert workload.is_right(workload.call())
    monkeypatch.setattr(workloads, "to_device", lambda x: wk.to_device(x + np.float32(0.01) * np.roll(x, 1)))
    workload = made()
    assert not workload.is_right(workload.call())


@pytest.mark.slow
def test_every_stage_runs(path, monkeypatch, capsys):
    shortened = [stage._replace(groups=[stage.groups[-1][-1:]]) for stage in tuner.STAGES]
    monkeypatch.setattr(tuner, "STAGES", shortened)
    monkeypatch.setattr("wgpukernels.diagnostics.tune._SEARCH_SECONDS", 600)
    assert run("tune", monkeypatch) == 0
    out = capsys.readouterr().out
    applying = [
        stage for stage in shortened if current_device().limits.matrix_shapes or not stage.needs_units
    ]
    assert out.count("x |") == len(applying) and "rejected" not in out
    assert stored_tuning(current_device().info)


def untuned(name, backend="Vulkan", kind="IntegratedGPU", slow_compiler=False):
    return default_tuning(DeviceInfo(0, name, backend, kind, ""), slow_compiler=slow_compiler)


def test_defaults_follow_the_vendor_and_the_compiler():
    assert asdict(untuned("NVIDIA H100", kind="DiscreteGPU")) == asdict(
        replace(Tuning(), int8_prefilter=True)
    )
    assert untuned("Apple M2", "Metal").light_threads == (8, 16)
    assert untuned("Intel(R) Iris(R) Xe Graphics").tile_height == 32
    assert untuned("AMD Radeon 780M (RADV PHOENIX)").unrolled
    assert not untuned("AMD Radeon 780M", "D3D12", slow_compiler=True).unrolled


@pytest.mark.slow
def test_a_macs_kernels_pass_the_selftest(monkeypatch, capsys):
    """They are unrolled, which a software adapter's otherwise are not."""
    monkeypatch.setattr(current_device(), "tuning", untuned("Apple M2", "Metal"))
    assert run("selftest", monkeypatch) == 0, capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("check", [check_distances, check_search, check_graph])
def test_intels_defaults_give_right_answers(check, monkeypatch):
    monkeypatch.setattr(current_device(), "tuning", untuned("Intel(R) UHD Graphics 630"))
    check()
