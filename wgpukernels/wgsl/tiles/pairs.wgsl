// All-pairs distances, stored in one window of a matrix.
//
// A workgroup takes one {{ tiling.tile.height }} x {{ tiling.tile.width }} tile, with {{ tiling.tile.stage_bytes }} bytes of workgroup memory, or a patch of tiles on matrix units.
// If the formula has a rescue, it marks the tiles that need it, and a second launch of this kernel redoes those.
// With `follows`, it takes only the tiles that are `pending`: marked by an earlier attempt, or declined by expand.wgsl.
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/tile_loop.wgsl" as tile_loop %}
{% import "tiles/lib/loop/panels.wgsl" as panels %}
{% import "tiles/lib/matrix_tile.wgsl" as matrix %}
{{ tile_loop.enable(tiling) -}}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/placement.wgsl" %}
{{ panels.declare(tiling.formula.form) }}
{{ matrix.declare(tiling) }}
{% set rescue = tiling.formula.rescue %}
var<storage, read_write> output: array<f32>;
{% if follows %}
var<storage, read> pending: array<u32>;
{% endif %}
{% if rescue %}
var<storage, read_write> marks: array<u32>;

var<workgroup> marked: atomic<u32>;
{% endif %}

{{ formulas.define_needs_rescue(rescue) }}
{{ formulas.define_needs_rescue(tiling.formula, "is_needed") if tiling.formula.needed_when }}
{% call matrix.entry_point(tiling) %}
{% if follows %}
    if pending[tile_number(vec2u(tile_row, tile_column))] == 0u {
{{ matrix.set_words(tiling, "marks", "0u") if rescue }}
        return;
    }
{% endif %}
{% endcall %}

fn fill_patch(tile_row: u32, tile_column: u32, thread: u32, subgroup: u32) {
{% if rescue %}
    if thread == 0u {
        atomicStore(&marked, 0u);
    }
    var redo = false;
{% endif %}

{{ tile_loop.run(tiling) }}
{% call(group) tile_loop.each_group(tiling) %}
{% call(columns) tile_loop.each_row(tiling, group) %}
{{ matrix.store_needed(columns) if tiling.formula.needed_when else matrix.store(columns) }}
{% for column in columns if rescue %}
        redo |= needs_rescue({{ column.distance }}, row_stats, {{ column.stats }});
{% endfor %}
{% endcall %}
{% endcall %}
{% if rescue %}

    if redo {
        atomicStore(&marked, 1u);
    }
    workgroupBarrier();
{{ matrix.set_words(tiling, "marks", "atomicLoad(&marked)") -}}
{% endif %}
}
