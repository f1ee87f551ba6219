// IEEE double precision: a low word and then a high one. Metal has no f64, so all of this works on bits.

const DROPPED_BITS = 29u;  // of the mantissa, by float32

fn doubles_in(first: vec4u, second: vec4u) -> Doubles {
    return Doubles(vec4u(first.xz, second.xz), vec4u(first.yw, second.yw));
}

fn double_exponents(values: Doubles) -> vec4u {
    return (values.high >> vec4u(20u)) & vec4u(2047u);
}

// The float32 bits of the magnitudes, cut short. They are right only in float32's normal range.
fn truncated(values: Doubles) -> vec4u {
    return (((values.high & vec4u(~SIGN_BIT)) - (REBIAS << 20u)) << vec4u(3u)) | (values.low >> vec4u(DROPPED_BITS));
}

fn dropped(values: Doubles) -> vec4u {
    return values.low & vec4u((1u << DROPPED_BITS) - 1u);
}

// 1 where rounding to nearest even goes up.
fn carries(values: Doubles) -> vec4u {
    let half = 1u << (DROPPED_BITS - 1u);
    return (dropped(values) + (half - 1u) + (truncated(values) & vec4u(1u))) >> vec4u(DROPPED_BITS);
}

// The bits of the nearest float32, which is inf past its range.
fn narrowed(values: Doubles) -> vec4u {
    let biased = double_exponents(values);
    let digits = (truncated(values) & vec4u(MANTISSA_MASK)) | vec4u(SMALLEST_NORMAL_BITS);
    let denormal = digits >> min(REBIAS + 1u - biased, vec4u(31u));
    let is_nan = ((values.high & vec4u(~SIGN_BIT)) | min(values.low, vec4u(1u))) > vec4u(0x7ff00000u);
    var size = select(denormal, truncated(values) + carries(values), biased > vec4u(REBIAS));
    size = select(size, select(vec4u(hidden(INF_BITS)), vec4u(hidden(NAN_BITS)), is_nan), biased > vec4u(REBIAS + 254u));
    return size | (values.high & vec4u(SIGN_BIT));
}

// Each lesser part is made as the difference of two floats with the value's sign and exponent, which is exact.
fn split(values: Doubles) -> Split {
    let biased = double_exponents(values) - REBIAS;
    let normal = biased - 1u < vec4u(254u);
    let base = (values.high & vec4u(SIGN_BIT)) | (biased << vec4u(23u));
    let upper = bitcast<vec4f>(base | (dropped(values) >> vec4u(15u))) - bitcast<vec4f>(base | (carries(values) << vec4u(14u)));
    let lower = bitcast<vec4f>(base | (dropped(values) & vec4u(0x7fffu))) - bitcast<vec4f>(base);
    return Split(
        bitcast<vec4f>(narrowed(values)),
        select(vec4f(), upper * 0x1p-14f, normal),
        select(vec4f(), lower * 0x1p-29f, normal),
    );
}
