// The streaming loop's rows, as a quantized index holds them. A row's stats are its trailer.

{% include "tiles/lib/stream/known_stats.wgsl" %}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, source_trailer(source_start(row_at(slot))), false);
}
