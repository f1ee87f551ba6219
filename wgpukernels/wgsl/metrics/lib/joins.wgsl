// Values that come in parts are joined into the `a` and `b` that a formula names: `NAME_left` gives the left value,
// and `NAME_right` the four right ones. A formula of differences gets 0 and b - a.

// Fast-math may reorder float additions, which would round a value's parts back into one. It cannot see through this.
fn fenced(x: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4u(params.zero));
}

// Off by at most 2^-47 of the larger value, and one rounding.
fn two_floats_right(a0: f32, a1: f32, b0: vec4f, b1: vec4f) -> vec4f {
    return fenced(b0 - a0) + (b1 - a1);
}

fn two_floats_left(a0: f32, a1: f32) -> f32 {
    return 0.0;
}

// b - a, off only by roundings of the result: the lesser parts are short, so a sum that cancels is exact in any order.
fn exact_difference(a: Split, b: Split) -> vec4f {
    return fenced(fenced(b.high - a.high) + (b.middle - a.middle)) + (b.low - a.low);
}

fn three_floats_right(a0: f32, a1: f32, a2: f32, b0: vec4f, b1: vec4f, b2: vec4f) -> vec4f {
    return exact_difference(Split(vec4f(a0), vec4f(a1), vec4f(a2)), Split(b0, b1, b2));
}

fn three_floats_left(a0: f32, a1: f32, a2: f32) -> f32 {
    return 0.0;
}

// A formula on the sphere gets the left value, rounded, and the exact b - a.
fn on_sphere_right(a0: f32, a1: f32, a2: f32, b0: vec4f, b1: vec4f, b2: vec4f) -> vec4f {
    return three_floats_right(a0, a1, a2, b0, b1, b2);
}

fn on_sphere_left(a0: f32, a1: f32, a2: f32) -> f32 {
    return a0;
}

// For a form that `joins_pairs`: four pairs of rounded values, with their exact differences and sums.
struct Pairs {
    a: vec4f,
    b: vec4f,
    a_minus_b: vec4f,
    a_plus_b: vec4f,
}

fn pairs_of(a: Split, b: Split) -> Pairs {
    return Pairs(a.high, b.high, exact_difference(b, a), exact_difference(Split(-b.high, -b.middle, -b.low), a));
}

fn exact_pairs_right(a0: f32, a1: f32, a2: f32, b0: vec4f, b1: vec4f, b2: vec4f) -> Pairs {
    return pairs_of(Split(vec4f(a0), vec4f(a1), vec4f(a2)), Split(b0, b1, b2));
}

// A mantissa times 2^`octaves`, if that is below 1. The least factor leaves nothing of it beside another value.
fn lowered_mantissa(high: vec4f, middle: vec4f, low: vec4f, octaves: vec4f) -> Split {
    let factor = bitcast<vec4f>(vec4u(clamp(octaves + 127.0, vec4f(127.0 - 60.0), vec4f(127.0))) << vec4u(23u));
    return Split(fenced(high * factor), fenced(middle * factor), fenced(low * factor));
}

// Each pair is divided by its larger value's power of two. A denormal float64 may have nothing in its first part.
fn in_octaves_right(a0: f32, a1: f32, a2: f32, a3: f32, b0: vec4f, b1: vec4f, b2: vec4f, b3: vec4f) -> Pairs {
    let a = lowered_mantissa(vec4f(a0), vec4f(a1), vec4f(a2), a3 - b3);
    let b = lowered_mantissa(b0, b1, b2, b3 - a3);
    let exact = pairs_of(a, b);
    return Pairs(a.high + (a.middle + a.low), b.high + (b.middle + b.low), exact.a_minus_b, exact.a_plus_b);
}

// One-word labels that are equal, and zero, where the two-word ones are.
fn labels_right(a0: u32, a1: u32, b0: vec4u, b1: vec4u) -> vec4u {
    let differences = (b0 ^ vec4u(a0)) | (b1 ^ vec4u(a1));
    return select(2u * min(b0 | b1, vec4u(1u)), vec4u(labels_left(a0, a1)), differences == vec4u());
}

fn labels_left(a0: u32, a1: u32) -> u32 {
    return min(a0 | a1, 1u);
}

