// Euclidean distances as |a|² + |b|² - 2a.b, of rows that pack.wgsl has shifted near the origin.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory and up to 2 KiB more, or a patch of tiles
// on matrix units. It redoes the pairs that cancel from the original rows, with 16 lanes on each. If a tile has too many,
// or one leaves float32's range, it declines the tile, which pairs.wgsl then takes. A tile and its mirror image always decide alike.
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/matrix_tile.wgsl" as matrix %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/placement.wgsl" %}
{% include "tiles/lib/cancelling.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ matrix.declare(tiling) }}
var<storage, read> left_rows: array<f32>;
var<storage, read> right_rows: array<f32>;
var<storage, read_write> declined: array<u32>;
var<storage, read_write> output: array<f32>;

const TEAM = 16u;
// Past this many pairs, the whole tile by differences is faster.
const MOST_REDONE = 128u;

const SLOTS = PATCH.x * PATCH.y;

// These three have a slot for each of the workgroup's tiles.
var<workgroup> cancelled: array<u32, SLOTS * MOST_REDONE>;  // places in the tile
var<workgroup> cancelled_count: array<atomic<u32>, SLOTS>;
var<workgroup> out_of_range: array<atomic<u32>, SLOTS>;
var<workgroup> shares: array<f32, THREADS>;

fn slot_of(tile: vec2u) -> u32 {
    return tile.x % PATCH.x * PATCH.y + tile.y % PATCH.y;
}

fn lane_share(row: u32, column: u32, lane: u32, slot: u32) -> f32 {
    let a = params.left_offset + row * params.left_stride;
    let b = params.right_offset + column * params.right_stride;
    var sums = vec4f();
    var peaks = vec4f();
    for (var first = lane; first < params.dim; first += 4u * TEAM) {
        let features = first + vec4u(0u, 1u, 2u, 3u) * TEAM;
        let at = min(features, vec4u(params.dim - 1u));
        let differences = vec4f({% for i in "xyzw" %}left_rows[a + at.{{ i }}] - right_rows[b + at.{{ i }}], {% endfor %});
        let terms = select(vec4f(), differences, features < vec4u(params.dim));
        sums = fma(terms, terms, sums);
        peaks = max(peaks, abs(terms));
    }
    let sum = (sums.x + sums.y) + (sums.z + sums.w);
    if magnitude(sum) >= magnitude(LARGEST_SQUARE) || (sum < SMALLEST_SQUARE && any(peaks > vec4f())) {
        atomicStore(&out_of_range[slot], 1u);
    }
    return sum;
}

{% call matrix.entry_point(tiling) %}
    if left_stats[0] == UNSUITED {
{{ matrix.set_words(tiling, "declined", "1u") -}}
        return;
    }
{% endcall %}

fn fill_patch(tile_row: u32, tile_column: u32, thread: u32, subgroup: u32) {
    if thread < SLOTS {
        atomicStore(&cancelled_count[thread], 0u);
        atomicStore(&out_of_range[thread], 0u);
    }

{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
    var widest = 0u;
{% for column in group.columns %}
    widest = max(widest, {{ column.stats }});
{% endfor %}
{% call(columns) tile_loop.each_row(tiling, group) %}
{{ matrix.store(columns, "" if squared else "normal_root") }}
        var least = {{ columns[0].distance }};
{% for column in columns[1:] %}
        least = min(least, {{ column.distance }});
{% endfor %}
        if cancels(least, both_norms(row_stats, widest)) && row < params.rows {
            var failed = 0u;
{% for column in columns %}
            failed |= u32(cancels({{ column.distance }}, both_norms(row_stats, {{ column.stats }}))) << {{ loop.index0 }}u;
{% endfor %}
            for (; failed != 0u; failed &= failed - 1u) {
                let column = {{ columns[0].number }} + firstTrailingBit(failed) * {{ group.spacing }};
                if column < params.columns {
                    let slot = slot_of(vec2u(row / HEIGHT, column / WIDTH));
                    let nth = atomicAdd(&cancelled_count[slot], 1u) % MOST_REDONE;
                    cancelled[slot * MOST_REDONE + nth] = row % HEIGHT * WIDTH + column % WIDTH;
                }
            }
        }
{% endcall %}
{% endcall %}

{% call matrix.each_tile(tiling) %}
        redo_cancelled(tile, thread);
{% endcall %}
}

// Redoes one tile's cancelled pairs, or declines it.
fn redo_cancelled(tile: vec2u, thread: u32) {
    let slot = slot_of(tile);
    let count = workgroupUniformLoad(&cancelled_count[slot]);
    storageBarrier();
    for (var first = 0u; first < count && count <= MOST_REDONE; first += THREADS / TEAM) {
        let place = cancelled[slot * MOST_REDONE + min(first + thread / TEAM, count - 1u)];
        // The kernel has no bounds checks, and this is its one index that comes from the data.
        let row = min(tile.x * HEIGHT + place / WIDTH, params.rows - 1u);
        let column = min(tile.y * WIDTH + place % WIDTH, params.columns - 1u);
        shares[thread] = lane_share(row, column, thread % TEAM, slot);
        workgroupBarrier();
        let places = row_places(row);
        if thread % TEAM == 0u && first + thread / TEAM < count && is_stored(places, column) {
            var square = 0.0;
{% for lane in range(16) %}
            square += shares[(thread + {{ lane }}u) % THREADS];
{% endfor %}
            output[params.offset + places.start + column] = {{ "square" if squared else "root(square)" }};
        }
        workgroupBarrier();
    }
    if thread == 0u {
        declined[tile_number(tile)] = u32(count > MOST_REDONE) | atomicLoad(&out_of_range[slot]);
    }
}
