"""Matrix units of any shape, on any adapter.

A shape that the adapter has runs on its units. Any other runs on an imitation in plain WGSL, and so under
wgpu all of them do.
"""

import inspect
from dataclasses import replace
from pathlib import Path

import jinja2
import pytest

from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.shaders import templates
from wgpukernels.runtime.submit.launcher import Batch

SPELLING = {
    "tiles/lib/loop/subgroup_matrix.wgsl": Path(__file__).with_name("imitated_units.wgsl").read_text()
}
IMITATING = templates._TEMPLATES.overlay(
    loader=jinja2.ChoiceLoader([jinja2.DictLoader(SPELLING), templates._TEMPLATES.loader]), cache_size=400
)


def units_of(kernel):
    return getattr(dict(kernel.inputs).get("tiling"), "units", None)


@pytest.fixture
def use_units(monkeypatch):
    """Give a function that leaves the device one shape: the first of `shapes` that it has, or else the last.

    That gives a list, which collects the name of each kernel that is then launched on the units.
    """
    render, launch, on_units = templates.render, Batch.launch, []
    real_shapes = current_device().limits.matrix_shapes

    def render_or_imitate(kernel, fields):
        if not units_of(kernel) or units_of(kernel).shape in real_shapes:
            return render(kernel, fields)
        with monkeypatch.context() as patch:
            patch.setattr(templates, "_TEMPLATES", IMITATING)
            return inspect.unwrap(render)(kernel, fields)  # so that it is not saved as one of the library's

    def counted(batch, kernel, *arguments, **keywords):
        if units_of(kernel) and kernel.name != "int8_stream":
            on_units.append(kernel.name)
        return launch(batch, kernel, *arguments, **keywords)

    def use(*shapes):
        device, shape = current_device(), next((each for each in shapes if each in real_shapes), shapes[-1])
        monkeypatch.setattr(device, "limits", replace(device.limits, matrix_shapes=(shape,)))
        return on_units

    monkeypatch.setattr(templates, "render", render_or_imitate)
    monkeypatch.setattr(Batch, "launch", counted)
    return use
