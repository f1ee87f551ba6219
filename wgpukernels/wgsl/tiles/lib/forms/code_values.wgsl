// A rotated row, or a quantized one's codes, as floats. The stats are its trailer: see metrics/lib/estimates.wgsl.

fn pack_row() -> Stats {
    for (var k = lane; writes_at(k); k += STRIDE) {
        write_step(k, load(k));
    }
    // An estimate has no rescue, so a row that could overflow one is refused as inf is.
    var trailer = source_trailer(row_start);
    trailer.x |= select(0u, NOT_FINITE, (trailer.x & HAS_HUGE) != 0u);
    return trailer;
}
