// A rotated row, or a quantized one's codes, as floats. The stats are its trailer: see metrics/lib/estimates.wgsl.

fn pack_row() -> vec4u {
    for (var k = lane; writes_at(k); k += STRIDE) {
        write_step(k, load(k));
    }
    // An estimate has no rescue, so a row that could overflow one is refused as inf is.
    let trailer = source_trailer(row_start);
    return trailer | vec4u(select(0u, NOT_FINITE, (trailer.x & HAS_HUGE) != 0u), 0u, 0u, 0u);
}
