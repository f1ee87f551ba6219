// The streaming loop's rows, where tiles/pack.wgsl has prepared them and found their stats.

var<storage, read> source_stats: array<u32>;

{% include "tiles/lib/stream/known_stats.wgsl" %}

fn scanned(slot: u32, sum: f32, retrying: bool) -> Scanned {
    return Scanned(sum, source_stats[min(row_at(slot), params.rows - 1u)], false);
}

