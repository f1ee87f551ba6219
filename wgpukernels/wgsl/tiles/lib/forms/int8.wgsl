// The row as int8.
{% include "tiles/lib/quantize.wgsl" %}

fn unquantized(first: u32) -> vec4u {
    return load(first);
}

fn pack_row() -> Quantized {
    // A floor keeps the step, and products of two steps, clear of underflow.
    let peak = max(row_peak(), TINY_BITS);
    return with_step(quantize(peak), from_bits(peak) / 127.0, range_flags(peak, 0u));
}

