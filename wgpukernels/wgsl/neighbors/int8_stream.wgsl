// int8_prefilter.wgsl for a few queries, which would leave most of a tile empty. It reads the same panels of
// rows, and writes the same bounds. The queries are row-major.
//
// A thread takes one group of {{ tiling.tile.thread_columns | length }} rows and {{ queries }} queries, with no workgroup memory.
{% import "lib/loops.wgsl" as loops %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "neighbors/lib/int8_bounds.wgsl" as bounds %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/quantized.wgsl" %}
{% set tile, quads = tiling.tile, range(tiling.tile.column_quads) %}
{{ panels.declare(tiling.formula.form) }}
{{ formulas.library(tiling.formula) }}
{{ formulas.define(tiling.formula) }}
{{ bounds.declare(conclude, masked) }}
var<storage, read_write> minima: array<f32>;

const THREADS = {{ threads }}u;
const QUERIES = {{ queries }}u;
const STEP = {{ tile.step }}u;
const HEIGHT = 1u;
const WIDTH = {{ tile.width }}u;
const ACROSS = {{ tile.across }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Workgroups that read the same rows run together, and find them in the cache.
    let first_query = group_number(id) % params.tile_rows * QUERIES;
    let group = group_number(id) / params.tile_rows * THREADS + thread;
    let tile_column = group / ACROSS;
    let across = group % ACROSS;
    if tile_column >= params.tile_columns {
        return;
    }
{% for q in range(queries) %}
    let query{{ q }} = min(first_query + {{ q }}u, params.rows - 1u);
{% for quad in quads %}
    var sums{{ q }}_{{ quad }} = vec4i();
{% endfor %}
{% endfor %}
    for (var step = 0u; step < params.steps; step++) {
{% call loops.repeat("half", tile.step // 4, tiling.unrolled) %}
{% for word in range(4) %}
{% for quad in quads %}
        let words{{ word }}_{{ quad }} = load_right(tile_column, step, (4u * half + {{ word }}u) * (WIDTH / 4u) + {{ quad }}u * ACROSS + across);
{% endfor %}
{% endfor %}
{% for q in range(queries) %}
        let mine{{ q }} = load_left(query{{ q }}, step, half);
{% for word in range(4) %}
{% for quad in quads %}
        sums{{ q }}_{{ quad }} = add_terms0(sums{{ q }}_{{ quad }}, mine{{ q }}.{{ "xyzw"[word] }}, words{{ word }}_{{ quad }}, vec4f());
{% endfor %}
{% endfor %}
{% endfor %}
{% endcall %}
    }

{{ results.own_columns(tile) }}
{{ bounds.merge_stats(tile, masked) }}
{% for q in range(queries) %}
    {
        let row = first_query + {{ q }}u;
        let row_stats = left_stats[query{{ q }}];
{% for c in tile.thread_columns %}
        let distance{{ c }} = finish(sums{{ q }}_{{ c % tile.column_quads }}.{{ "xyzw"[c // tile.column_quads] }}, 0.0, row_stats, column_stats{{ c }});
{% endfor %}
{{ bounds.store(tile, masked) }}
    }
{% endfor %}
}
