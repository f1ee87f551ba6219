// The tile loop as a screen for exact search: it keeps one number for each group of {{ tile.width // tile.across }} rows, which is the
// columns that one thread holds. A query's k nearest rows lie in its k nearest groups.
//
// A workgroup takes one {{ tile.height }} x {{ tile.width }} tile, with {{ tile.step * (tile.height + tile.width) // 128 }} KiB of workgroup memory. It writes each group's least
// distance, or NaN where that cannot be trusted. When counting, it adds up each query's rows within a
// radius instead, and word 0 tells that some count cannot be trusted.
{% import "lib/tile_loop.wgsl" as tiles with context %}
{% import "lib/screen_tile.wgsl" as groups %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/notes.wgsl" %}
{% include "lib/entries.wgsl" %}
@group(0) @binding(0) var<storage, read> left: array<vec4<{{ metric.word }}>>;
@group(0) @binding(1) var<storage, read> right: array<vec4<{{ metric.word }}>>;
@group(0) @binding(2) var<storage, read> left_notes: array<u32>;
@group(0) @binding(3) var<storage, read> right_notes: array<u32>;
@group(0) @binding(4) var<storage, read> columns: array<vec2f>;
@group(0) @binding(5) var<storage, read_write> output: array<{{ "atomic<u32>" if counting else "f32" }}>;
@group(0) @binding(6) var<uniform> params: Params;

{{ tiles.declarations() }}
const UNTRUSTED = NOT_FINITE{{ " | HAS_HUGE" if metric.rescue }};

fn conclude(least: f32, row_note: u32) -> f32 {
    return {{ conclude }};
}

@compute @workgroup_size({{ tile.down * tile.across }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
{{ groups.enter() }}
{{ tiles.run() }}
{{ tiles.own_columns() }}
{% call(results) tiles.each_row() %}
        let notes = row_note | ({% for c in range(results | length) %}{{ " | " if c }}column_note{{ c }}{% endfor %});
{% if counting %}
        var count = 0u;
{% for column, distance, _ in results %}
        count += u32(({{ column }} < params.columns) & (key_of(bitcast<u32>(conclude({{ distance }}, row_note))) <= params.radius_key));
{% endfor %}
        if (notes & UNTRUSTED) != 0u {
            atomicStore(&output[0], 1u);
        } else if count > 0u && row < params.rows {
            atomicAdd(&output[params.first_count + row], count);
        }
{% else %}
{% set first_column, first_distance, _ = results[0] %}
        var least = {{ first_distance }};
{% for column, distance, _ in results[1:] %}
        least = select(least, min(least, {{ distance }}), {{ column }} < params.columns);
{% endfor %}
        least = conclude(least, row_note);
        let suspect = (notes & UNTRUSTED) != 0u{{ " || may_have_underflowed(least, notes)" if metric.rescue }};
        least = select(least, from_bits(NAN_BITS), suspect);
{{ groups.store("least", first_column) -}}
{% endif %}
{% endcall %}
}
