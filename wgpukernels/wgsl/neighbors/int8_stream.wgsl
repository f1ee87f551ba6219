// The int8 prefilter for a few queries, which would leave most of a tile empty. It reads the same panels of rows as
// int8_prefilter.wgsl and writes the same bounds, but keeps sums of its own. The queries are row-major.
//
// A thread takes one group of {{ tiling.grouping.size }} rows and {{ queries }} queries, with no workgroup memory. Its loads are whole quads
// of a panel, so all the groups of a tile must interleave.
{% import "lib/loops.wgsl" as loops %}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "neighbors/lib/int8_bounds.wgsl" as bounds %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/quantized.wgsl" %}
{% set tile, quads = tiling.tile, range(tiling.grouping.size // 4) %}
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
const TILE_GROUPS = {{ tiling.grouping.per_tile }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Workgroups that read the same rows run together, and find them in the cache.
    let first_query = group_number(id) % params.tile_rows * QUERIES;
    let group = group_number(id) / params.tile_rows * THREADS + thread;
    let tile_column = params.first_tile_column + group / TILE_GROUPS;
    let in_tile = group % TILE_GROUPS;
    if group / TILE_GROUPS >= params.tile_columns {
        return;
    }
{% for q in range(queries) %}
    let query{{ q }} = min(first_query + {{ q }}u, params.rows - 1u);
{% for quad in quads %}
    var totals{{ q }}_{{ quad }} = vec4i();
{% endfor %}
{% endfor %}
    for (var step = 0u; step < params.steps; step++) {
{% call loops.repeat("half", tile.step // 4, tiling.unrolled) %}
{% for word in range(4) %}
{% for quad in quads %}
        let words{{ word }}_{{ quad }} = load_right(tile_column, step, (4u * half + {{ word }}u) * (WIDTH / 4u) + {{ quad }}u * TILE_GROUPS + in_tile);
{% endfor %}
{% endfor %}
{% for q in range(queries) %}
        let mine{{ q }} = load_left(query{{ q }}, step, half);
{% for word in range(4) %}
{% for quad in quads %}
        totals{{ q }}_{{ quad }} = add_terms0(totals{{ q }}_{{ quad }}, mine{{ q }}.{{ "xyzw"[word] }}, words{{ word }}_{{ quad }}, vec4f());
{% endfor %}
{% endfor %}
{% endfor %}
{% endcall %}
    }

{% macro epilogue(group) %}
{{ bounds.merge_stats(group, masked) }}
{% for q in range(queries) %}
    {
        let row = first_query + {{ q }}u;
        let row_stats = left_stats[query{{ q }}];
{% macro store(columns) %}{{ bounds.store(group, columns, masked) }}{% endmacro %}
{% call(quad, component) results.with_distances(group, store) %}totals{{ q }}_{{ quad }}.{{ component }}, 0.0{% endcall %}
    }
{% endfor %}
{% endmacro %}
{{ results.with_group(tiling.grouping, "in_tile", "TILE_GROUPS", epilogue) -}}
}
