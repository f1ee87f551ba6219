// Turns a row's distances to its `params.length` nearest rows into UMAP's fuzzy weights, exp(-(distance - floor) / scale).
// The floor is the distance of its nearest distinct row, and the scale makes the weights add up to `params.total`.
// A thread takes one row, with no workgroup memory. A distance that is not finite gives no edge.
{% import "graph/lib/edges.wgsl" as band %}
{% include "lib/float.wgsl" %}
{{ band.declare("read_write") }}
var<storage, read> distances: array<f32>;
var<storage, read> ids: array<u32>;

// As in umap-learn, the scale is at least this share of the mean distance.
const LEAST_SCALE = 0.001;

// These distances are in units of the row's largest, so that no sum can overflow.
var<private> power: i32;
var<private> floor_distance: f32;

fn is_listed(at: u32) -> bool {
    return magnitude(distances[at]) < INF_BITS;
}

fn distance_at(at: u32) -> f32 {
    return times_pow2(distances[at], power);
}

fn weight_at(at: u32, scale: f32) -> f32 {
    if !is_listed(at) {
        return 0.0;
    }
    let excess = distance_at(at) - floor_distance;
    return select(exp(-min(excess / scale, 200.0)), 1.0, excess <= 0.0);
}

fn run(number: u32) {
    let first = number * params.length;
    let end = first + params.length;
    var largest = SMALLEST_NORMAL_BITS;
    for (var at = first; at < end; at++) {
        largest = max(largest, select(0u, magnitude(distances[at]), is_listed(at)));
    }
    power = -exponent(from_bits(largest));

    // The floor lies `params.connectivity` distinct rows out, between two of them if that is a fraction. Distances
    // that are negative, as under "dot", count from the nearest.
    floor_distance = 0.0;
    var rows_left = params.connectivity;
    var sum = 0.0;
    var count = f32(1u - params.first_summed);  // a fitted row counts itself
    for (var at = first; at < end && is_listed(at); at++) {
        let distance = distance_at(at);
        if distance < 0.0 && at == first {
            floor_distance = distance;
        }
        if distance != 0.0 {
            floor_distance += clamp(rows_left, 0.0, 1.0) * (distance - floor_distance);
            floor_distance = select(floor_distance, distance, rows_left >= 1.0);
            rows_left -= 1.0;
        }
        sum += abs(distance);
        count += 1.0;
    }

    // Halving the range of a float's bits halves that of its logarithm.
    var low = bitcast<u32>(max(LEAST_SCALE * sum / max(count, 1.0), 0x1p-30f));
    var high = bitcast<u32>(0x1p20f);
    for (var turn = params.zero; turn < 24u; turn++) {
        let middle = (low + high) / 2u;
        var total = 0.0;
        for (var at = first + params.first_summed; at < end; at++) {
            total += weight_at(at, from_bits(middle));
        }
        low = select(middle, low, total > params.total);
        high = select(high, middle, total > params.total);
    }
    for (var at = first; at < end; at++) {
        edges[at] = Edge(params.first_row + number, ids[at], weight_at(at, from_bits(low)));
    }
}

{{ band.entry_point(threads) }}
