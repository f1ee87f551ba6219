"""`Kernel` and `empty`."""

import pickle

import numpy as np
import pytest

import wgpukernels as wk

SOURCE = """
// var<uniform> unused: f32; /* is no comment here
@binding(7) @group(0)
var<uniform> factor: f32;
@group(0) @binding(0) var<storage, read_write> y: array<f32>;
/* nor /* this */ var<storage> z: array<f32>; */
@group(0) @binding(3) var<storage> x: array<f32>;
@group(0) @binding(4) var<uniform> shift: i32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) {
        y[id.x] = factor * x[id.x] + f32(shift) + f32(arrayLength(&x));
    }
}
"""
AXPY = wk.Kernel(SOURCE)
VALUES = np.arange(20_000, dtype=np.float32)


@pytest.mark.parametrize("view", [slice(1000), slice(3, 1003), slice(16_000, 17_000)], ids=str)
def test_views_are_bound_by_name_and_changed_in_place(profile, view):
    x, y, expected = wk.to_device(VALUES), wk.to_device(-VALUES), -VALUES
    AXPY(16, x=x[view], y=y[view], factor=2, shift=-5)
    expected[view] = 2 * VALUES[view] - 5 + 1000
    np.testing.assert_array_equal(y, expected)


def test_an_array_may_be_both_read_and_written():
    x = wk.to_device(VALUES[:100])
    AXPY(2, x=x[1:], y=x[:99], factor=1, shift=-99)
    np.testing.assert_array_equal(x, [*range(1, 100), 99])


def test_three_counts_and_no_attributes():
    kernel = wk.Kernel("""
        var<storage, read> ids: array<vec2u>;
        var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1)
        fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) size: vec3u) {
            out[(id.z * size.y + id.y) * size.x + id.x] = f32(ids[id.x].x + 10u * id.y + 100u * id.z);
        }""")
    out, ids = wk.empty((4, 3, 2)), wk.topk(wk.to_device([5, 6]), 2)[1]
    kernel((2, 3, 4), ids=ids, out=out)
    kernel([0, 1], ids=ids, out=out)
    np.testing.assert_array_equal(out, np.tensordot([100, 10, -1], np.indices((4, 3, 2)), 1) + 1)


def test_it_pickles_and_shares_the_cache():
    x, y = wk.to_device([1, 2]), wk.empty(2)
    AXPY(1, x=x, y=y, factor=1, shift=0)
    misses = wk.cache_info().misses
    pickle.loads(pickle.dumps(AXPY))(1, x=x, y=y, factor=0.5, shift=1)
    assert wk.cache_info().misses == misses and wk.sum(y) == 7.5


def test_a_write_past_the_end_touches_nothing_else():
    x = wk.to_device(np.zeros(1000))
    wk.Kernel(SOURCE.replace("id.x < arrayLength(&y)", "true"))(
        16, x=wk.empty(3), y=x[:10], factor=0, shift=1
    )
    assert not np.asarray(x)[10:].any()


@pytest.mark.parametrize(
    "parameters",
    ["", "@builtin(local_invocation_index) own: u32,", "ids: Ids,"],
    ids=["no index", "an index", "a struct"],
)
def test_workgroup_memory_starts_at_zero(parameters):
    kernel = wk.Kernel(f"""
        const SIZE = 100;
        alias Bin = atomic<u32>;
        struct Ids {{ @builtin(local_invocation_index) thread: u32 }}
        struct Tally {{ bins: array<array<Bin, SIZE>, 1 << 1>, @size(32) sum: vec2<f32>, }}
        var<workgroup> count: atomic<i32>;
        var<workgroup> tally: Tally;
        var<storage, read_write> y: array<f32>;
        @workgroup_size(min(8, 9), 4) @compute fn main({parameters} @builtin(workgroup_id) id: vec3u) {{
            let sum = tally.sum.y;
            atomicAdd(&count, 1);
            atomicAdd(&tally.bins[1][99], 2u);
            workgroupBarrier();
            tally.sum = vec2f(5.0);
            if atomicAdd(&tally.bins[0][0], 1u) == 0u {{
                y[id.x] = sum + f32(atomicLoad(&count)) + f32(atomicLoad(&tally.bins[1][99]));
            }}
        }}""")
    kernel(5000, y=(y := wk.empty(5000)))
    np.testing.assert_array_equal(y, 96)


def test_a_loops_values_last_into_its_continuing_block():
    kernel = wk.Kernel("""
        var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() {
            var at = 0u;
            var turns = 0u;
            loop {
                let step = y[at];
                y[at] = 0.0;
                continuing {
                    let is_last = turns >= 2u;
                    turns++;
                    at += u32(step);
                    break if is_last;
                }
            }
        }""")
    kernel(1, y=(y := wk.to_device([2] * 8)))
    np.testing.assert_array_equal(y, [0, 2, 0, 2, 0, 2, 2, 2])


def test_a_loops_variables_start_at_zero_on_each_turn():
    kernel = wk.Kernel("""
        alias Real = f32;
        struct Tally { counts: array<f32, 2> }
        var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() {
            for (var at: u32; at < 3u; at++) {var sum: Real;
                var<function> tally: Tally;
                for (var turn: i32; turn < 2; turn++) { sum += 1.0; tally.counts[turn] += 10.0; }
                y[at] = sum + tally.counts[1];
            }
        }""")
    kernel(1, y=(y := wk.empty(3)))
    np.testing.assert_array_equal(y, 12)


def test_int64_is_not_read_as_single_words():
    kernel = wk.Kernel("var<storage, read> ids: array<u32>; @compute @workgroup_size(1) fn main() {}")
    with pytest.raises(TypeError, match=r"ids holds int64.*array<vec2u>"):
        kernel(1, ids=wk.topk(wk.to_device([5, 6]), 2)[1])


def test_the_limit_on_uniforms_leaves_one_for_the_library(defaults):
    def call(count):
        numbers = {f"n{number}": 1 for number in range(count)}
        declared = "".join(f"var<uniform> {name}: u32;" for name in numbers)
        wk.Kernel(declared + SOURCE)(1, x=wk.empty(1), y=wk.empty(1), factor=1, shift=0, **numbers)

    call(9)
    with pytest.raises(ValueError, match="12 uniforms, and the limit is 11"):
        call(10)


def test_a_long_table_is_no_long_chain():
    table = ", ".join(["-1e-3"] * 600)
    wk.Kernel(SOURCE.replace("factor *", f"array({table})[7] *"))(
        1, x=wk.to_device([1]), y=(y := wk.empty(1)), factor=1, shift=0
    )
    assert float(y[0]) == pytest.approx(0.999)


def test_empty():
    assert [wk.empty(shape).shape for shape in (3, (2, 0), (), np.array([1, 2]))] == [
        (3,),
        (2, 0),
        (),
        (1, 2),
    ]
    with pytest.raises(ValueError, match="shape must be at least 0"):
        wk.empty((2, -1))
    with pytest.raises(wk.DeviceError, match="make a smaller one"):
        wk.empty((2**30, 2**30))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("factor * x", "factr * x", r"line 13 of source(.|\n)*y\[id.x\] = factr \* x(.|\n)*`factr`"),
        ("f32(shift)", "shift", r"line 13 of source"),
        ("y[id.x] =", "x[id.x] =", "line 13 of source"),
        ("fn main", "fn start", "must have an entry point"),
        ("@group(0) @binding(3)", "@group(1) @binding(3)", "line 7 of source(.|\n)*group 0"),
        ("shift: i32", "shift: vec2i", "line 8 of source(.|\n)*one f32, u32 or i32"),
        ("size(64)", "size(64, 64, 64)", "line 10 of source"),
        ("x: array<f32>;", "x: array<f32>", "line 8 of source"),
        ("\n@compute", "var<workgroup> w: array<vec4f, 100 * 100>;\n@compute", "160,000 bytes of workgroup"),
        ("\n@compute", "override size: u32;\nvar<workgroup> w: array<f32, size>;\n@compute ,", "source"),
    ],
)
def test_a_mistake_shows_the_users_line(old, new, message):
    with pytest.raises(ValueError, match=message):
        wk.Kernel(SOURCE.replace(old, new))(1, x=wk.empty(2), y=wk.empty(2), factor=1, shift=0)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (lambda: {"z": 1}, TypeError, "the kernel binds"),
        (lambda: {"x": VALUES}, TypeError, "x must be a DeviceArray"),
        (lambda: {"x": wk.topk(wk.to_device([1]), 1)[1]}, TypeError, "x holds int64"),
        (lambda: {"x": wk.empty(0)}, ValueError, "x has 0 values"),
        (lambda: {"x": wk.empty(16_385)}, ValueError, "x has 16,385 values, and a binding takes"),
        (lambda: {"shift": 1.5}, TypeError, "shift must be an integer"),
        (lambda: {"shift": 2**31}, ValueError, "past the largest i32"),
        (lambda: {"factor": "1"}, TypeError, "factor must be a number"),
        (lambda: {"workgroups": (1, 1, 1, 1)}, ValueError, "one to three counts"),
        (lambda: {"workgroups": 65_536}, ValueError, "limit on each axis is 65,535"),
    ],
)
def test_bad_arguments_are_named(tiny, changes, error, message):
    with pytest.raises(error, match=message):
        AXPY(**{"workgroups": 1, "x": wk.empty(2), "y": wk.empty(2), "factor": 1, "shift": 0, **changes()})


def test_arrays_that_do_not_suit_their_bindings_are_refused():
    x = wk.to_device([1, 2, 3])
    fixed = wk.Kernel(SOURCE.replace("x: array<f32>", "x: array<f32, 8>").replace("arrayLength(&x)", "8"))
    with pytest.raises(ValueError, match=r"do not suit the kernel \(binding 0 is x"):
        fixed(1, x=x, y=wk.empty(2), factor=1, shift=0)
    with pytest.raises(ValueError, match="y and x share memory"):
        wk.Kernel(SOURCE.replace("<storage> x", "<storage, read_write> x"))(
            1, x=x, y=x[1:], factor=1, shift=0
        )
    assert wk.sum(x) == 6
