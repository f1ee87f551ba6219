// The row as int8, with the step that gives it norm 1.
{% include "tiles/lib/quantize.wgsl" %}

fn unquantized(first: u32) -> vec4u {
    return load(first);
}

fn pack_row() -> Quantized {
    let peak = max(row_peak(), 1u);
    let rounding = quantize(peak);
    return with_step(rounding, select(0.0, 1.0 / rounding.norm, rounding.norm > 0.0), range_flags(peak, 0u) & NOT_FINITE);
}

