"""Barriers that compilers break. `make selftest-metal` and `make test-wine` run these under those."""

import re

import numpy as np
import pytest

import wgpukernels as wk
from tests.support import TEMPLATES, WGSL, only_under
from wgpukernels.runtime.device import current_device
from wgpukernels.runtime.shaders.declarations import uses

# In each, the last thread leaves `x[0]` in shared memory, and all threads must then read it into `got`.
BROADCASTS = {
    "a scalar": (
        "var<workgroup> v: f32;",
        "if t == 63u { v = x[0]; } workgroupBarrier(); let got = v;",
    ),
    "a uniform load": (
        "var<workgroup> v: f32;",
        "if t == 63u { v = x[0]; } let v = workgroupUniformLoad(&v); let got = v;",
    ),
    "a barrier in a uniform load": (
        "var<workgroup> v: f32; var<workgroup> a: atomic<u32>;",
        "if t == 63u { v = x[0]; } let zero = workgroupUniformLoad(&a); let got = v + f32(zero);",
    ),
    "an array": (
        "var<workgroup> v: array<f32, 8>;",
        "let old = v[2]; workgroupBarrier(); if t == 63u { v[1 << 1] = x[0]; } workgroupBarrier(); "
        "let got = v[2] + old;",
    ),
    "an array of one": (
        "const SIZE = 64u; var<workgroup> v: array<f32,\n SIZE / 64u>;",
        "if t == 63u { v[0] = x[0]; } workgroupBarrier(); let got = v[0];",
    ),
    "a whole array": (
        "alias Pair = array<f32, 2>; var<workgroup> v: Pair;",
        "let old = workgroupUniformLoad(&v); if t == 63u { v[1] = x[0]; } "
        "let got = workgroupUniformLoad(&v)[1] + old[1];",
    ),
    "a struct, in functions": (
        "struct S { v: vec2f, n: atomic<u32> } var<workgroup> v: S; "
        "fn put(value: f32) { v.v.y = value; } fn half(v: f32) -> f32 { return v / 2.0; }",
        "let old = v.v.y; workgroupBarrier(); if t == 63u { put(2.0 * x[0]); } workgroupBarrier(); "
        "let got = half(v.v.y) + old;",
    ),
    "barriers that FXC deletes": (
        "var<workgroup> v: f32; var<workgroup> w: array<f32, 64>;",
        "if t == 63u { v = x[0]; } workgroupBarrier(); w[t] = 1.0; workgroupBarrier(); "
        "let first = v; workgroupBarrier(); let got = first * w[63u - t];",
    ),
    "a loop": (
        "var<workgroup> v: array<f32, 2>;",
        "var got = 0.0; for (var i = 0u; i < 1u + u32(x[0]); i++) { "
        "if t == 63u { v[0] = f32(i); } workgroupBarrier(); got = v[0]; workgroupBarrier(); }",
    ),
    "a buffer": (
        "",
        "let old = y[64]; storageBarrier(); if t == 63u { y[64] = x[0]; } storageBarrier(); "
        "let got = y[64] + old;",
    ),
}


def source(declarations, statements):
    return f"""var<storage, read> x: array<f32>;
        var<storage, read_write> y: array<f32>;
        {declarations}
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) t: u32) {{
            {statements}
            y[t] = got;
        }}"""


def results(declarations, statements):
    y = wk.to_device(np.zeros(65))
    wk.Kernel(source(declarations, statements))(1, x=wk.to_device([7]), y=y)
    return np.asarray(y)[:64]


@pytest.fixture
def metal(monkeypatch):
    monkeypatch.setattr(current_device(), "info", current_device().info._replace(backend="Metal"))


def plain_variables(wgsl):
    return re.findall(r"var<workgroup> ([^:]+): (?!array<|atomic<)", wgsl)


def test_no_kernel_has_a_plain_workgroup_variable():
    assert plain_variables("var<workgroup> a: atomic<u32>;\nvar<workgroup> b: vec2u;") == ["b"]
    for path in TEMPLATES:
        found = plain_variables((WGSL / path).read_text(encoding="utf-8"))
        assert not found, f"{path}: make {found} atomic, or use lib/broadcast.wgsl"


@pytest.mark.parametrize("name", BROADCASTS)
def test_a_users_threads_see_each_others_writes(name, monkeypatch):
    info = current_device().info
    # Vulkan needs no cure, so it can try them all.
    for backend in ("Vulkan", "Metal", "D3D12") if info.backend == "Vulkan" else [info.backend]:
        monkeypatch.setattr(current_device(), "info", info._replace(backend=backend))
        np.testing.assert_array_equal(results(*BROADCASTS[name]), 7)


@only_under("wgpu")
def test_a_pointer_is_refused_on_metal_with_its_line(metal):
    with pytest.raises(ValueError, match=r"(?s)line 5 of source.*let p = &v\[0\].*name the variable itself"):
        results("var<workgroup> v: array<f32, 2>;", "let p = &v[0]; workgroupBarrier(); let got = *p;")


@only_under("wgpu")
@pytest.mark.parametrize(("kind", "place"), [("f32", "v"), ("f32", "*(&v)"), ("array<f32, 1>", "v[0]")])
def test_a_lone_value_in_a_buffer_is_refused_on_metal_with_its_line(metal, kind, place):
    statements = f"if t == 0u {{ {place} = 1.0; }} storageBarrier(); let got = {place};"
    kernel = wk.Kernel(source(f"var<storage, read_write> v: {kind};", statements))
    with pytest.raises(ValueError, match=r"(?s)line 5 of source.*`v`.*make this value an atomic"):
        kernel(1, x=wk.empty(1), y=wk.empty(64), v=wk.empty(1))


def test_what_needs_no_cure_is_not_refused(metal):
    np.testing.assert_array_equal(
        results(
            "const N = 1; var<workgroup> a: array<atomic<u32>, 2>; var<workgroup> v: array<u32, N>;",
            "_ = &y; let p = &a[1]; atomicAdd(p, 1u); storageBarrier(); workgroupBarrier(); "
            "let got = f32(atomicLoad(p) + (t & v[0]) + arrayLength(&y)) + x[0];",
        ),
        64 + 65 + 7,
    )


@only_under("wgpu")
def test_a_doubled_variable_must_fit(metal):
    floats = current_device().handle.limits["max-compute-workgroup-storage-size"] // 4
    with pytest.raises(ValueError, match=r"(?s)line 3 of source.*on Metal a variable counts twice"):
        results(
            f"struct S {{ a: array<f32, {floats}> }} var<workgroup> v: S;",
            "workgroupBarrier(); let got = v.a[t];",
        )


@only_under("wgpu")
def test_too_many_bindings_are_refused_before_they_lose_the_device(metal):
    arrays = {f"a{number}": wk.empty(1) for number in range(28)}
    kernel = wk.Kernel(source("".join(f"var<storage> {name}: f32;" for name in arrays), "let got = a0;"))
    with pytest.raises(ValueError, match="30 bindings, and Metal allows 29"):
        kernel(1, x=wk.empty(1), y=wk.empty(64), **arrays)


@pytest.mark.parametrize(
    "function",
    [
        "fn f() { V = s.v + s . v + vv; }",
        "struct S { v: f32 } fn f(v: f32) { v; } fn g() { V; }",
        "fn f() { V; { let v = V + 1; v; { v; } v; } V; }",
        "fn f() { for (var v: u32 = V; v < 2; v++) { v; } V; }",
        "fn f() { if V { var<function> v = 1; v; } else { V; } }",
    ],
)
def test_a_local_hides_a_variable_only_in_its_scope(function):
    """V marks the uses of the module's v."""
    marked = f"var<workgroup> v: f32; {function}"
    found = [use.start() for use in uses(marked.replace("V", "v"), "v")]
    assert found == [mark.start() for mark in re.finditer("V", marked)]
