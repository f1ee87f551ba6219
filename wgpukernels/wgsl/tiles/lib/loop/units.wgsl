{# The accumulator that keeps the tile loop's sums in the matrix units, for formulas that only multiply. Kernels use it only through
   tile_loop.wgsl. `tiling.units` is a `MatrixUnits` of tiles/matrix_units.py.

   A workgroup takes a patch of several tiles, whose first is at `tile_row` and `tile_column`. It reads the same panels as
   registers.wgsl and gives the same groups, so an epilogue is the same for both.

   The subgroups form a grid, and each holds a grid of fragments. A thread cannot read a fragment, so the sums reach the
   epilogue through workgroup memory, one row of fragments at a time. They reuse the stage, because the less of that memory
   a workgroup takes, the more of them run at once and hide each other's waits. #}
{% import "lib/loops.wgsl" as loops %}
{% import "tiles/lib/loop/grid.wgsl" as grid %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "tiles/lib/loop/subgroup_matrix.wgsl" as matrix %}
{% import "tiles/lib/loop/unit_staging.wgsl" as staging %}

{% macro declare(tiling, first_tile) %}
{% set units = tiling.units %}
{% call grid.declare(tiling.tile, tiling.patch) %}
const THREADS = {{ units.threads }}u;
{% endcall %}
const SHARED_ROWS = {{ units.shared_rows }}u;
const SUMS_PITCH = {{ units.sums_pitch }}u;
const TILE_GROUPS = {{ tiling.grouping.per_tile }}u;
// The threads that take the same group, each with its own rows.
const GROUP_THREADS = {{ units.group_threads(tiling.grouping) }}u;

{% if tiling.formula.form.stats_words %}
var<workgroup> patch_stats: array<{{ tiling.formula.form.stats_type }}, {{ units.height }}>;  // of the left operand
{% endif %}

// The tile row and tile column past the launch's last. A patch can reach beyond them.
fn end_tile() -> vec2u {
    return {{ first_tile }} + vec2u(params.tile_rows, params.tile_columns);
}

{{ staging.declare(units) }}
{% endmacro %}

{% macro run(tiling, steps) %}
{% set units, shape = tiling.units, tiling.units.shape %}
{% set fragments = range(units.fragments) %}
    // Where the subgroup's first fragment starts. Its next one down is SHARED_ROWS further.
    let subgroup_row = {{ matrix.subgroup() }} / {{ units.subgroups }}u % {{ units.subgroups }}u * {{ shape.m }}u;
    let subgroup_column = {{ matrix.subgroup() }} % {{ units.subgroups }}u * {{ units.fragments * shape.n }}u;
{{ clear(units, "var ") -}}
{% if tiling.blocks > 1 %}
    // A long row is summed in blocks, which keeps its error small. These are the thread's sums of the finished ones.
    var banked = array<vec4f, {{ units.height * units.width // units.threads // 4 }}>();
{% endif %}
{{ staging.start(units, steps) }}
{% if tiling.formula.form.stats_words %}
    for (var row = thread; row < {{ units.height }}u; row += THREADS) {
        patch_stats[row] = left_stats[min(tile_row * HEIGHT + row, end_tile().x * HEIGHT - 1u)];
    }
{% endif %}
    for (var turn = 0u; turn * STAGE_QUADS * SHARE_WORDS < {{ steps }} * STEP; turn++) {
{% if tiling.blocks > 1 %}
        if turn > 0u && turn * STAGE_QUADS * SHARE_WORDS % (params.block_steps * STEP) == 0u {
{{ bank(tiling) -}}
        }
{% endif %}
{{ staging.stash(units) }}
        workgroupBarrier();
        // These loads are under way while the units work.
{{ staging.fetch(units, "turn + 1u", steps) }}
{% for quad in range(0, units.stage_quads, units.fragment_quads) %}
        {
{% for c in fragments %}
            let right{{ c }} = {{ matrix.load(shape, "right", "stage", "(subgroup_column + %du) * STAGE_PITCH + %du" % (units.height + c * shape.n, quad), "STAGE_PITCH") }};
{% endfor %}
{% for r in fragments %}
            let left{{ r }} = {{ matrix.load(shape, "left", "stage", "(subgroup_row + %du * SHARED_ROWS) * STAGE_PITCH + %du" % (r, quad), "STAGE_PITCH") }};
{% for c in fragments %}
            fragment{{ r }}_{{ c }} = {{ matrix.multiply_add("left%d" % r, "right%d" % c, "fragment%d_%d" % (r, c)) }};
{% endfor %}
{% endfor %}
        }
{% endfor %}
        workgroupBarrier();
    }
{% endmacro %}

{# Each thread takes one group, and the block sees that group's own `tile_column`. #}
{% macro each_group(tiling, block) %}
{{ take_group() }}
    {
        let tile_column = select(tile_column + own_tile, tile_column, is_past);
{{ results.with_group(tiling.grouping, "own_group", "TILE_GROUPS", block) -}}
    }
{% endmacro %}

{% macro each_row(tiling, group, block) %}
{% call(r) each_own_row(tiling) %}
        let row = tile_row * HEIGHT + patch_row;
        let row_stats = patch_stats[patch_row];
{% call(quad, component) results.with_distances(group, block) %}
{{ own_sum(tiling, r, quad, component) }}, 0.0
{% endcall %}
{% endcall %}
{% endmacro %}

{# The stage holds component i of a tile's quad q in row i * HEIGHT / 4 + q, which this turns back into 4 * q + i. #}
{% macro each_quad(tiling, block) %}
{{ take_group() }}
{% call(r) each_own_row(tiling) %}
        let row = (tile_row + patch_row / HEIGHT) * HEIGHT + patch_row % (HEIGHT / 4u) * 4u + patch_row % HEIGHT / (HEIGHT / 4u);
{% for quad in range(tiling.grouping.size // 4) %}
{{ block("row", "(tile_column + own_tile) * (WIDTH / 4u) + %du * TILE_GROUPS + own_group" % quad, own_sums(tiling, r, quad)) -}}
{% endfor %}
{% endcall %}
{% endmacro %}

{# Moves a finished block's sums to `banked`, so that the next block starts from zero. #}
{% macro bank(tiling) %}
{{ take_group() }}
{% call(r) each_own_row(tiling) %}
{% for quad in range(tiling.grouping.size // 4) %}
        {{ banked(tiling, r, quad) }} = {{ own_sums(tiling, r, quad) }};
{% endfor %}
{% endcall %}
    workgroupBarrier();
{{ clear(tiling.units) -}}
{% endmacro %}

{% macro clear(units, declare="") %}
{% for r in range(units.fragments) %}
{% for c in range(units.fragments) %}
    {{ declare }}fragment{{ r }}_{{ c }} = {{ matrix.zeros(units.shape) }};
{% endfor %}
{% endfor %}
{% endmacro %}

{# Declares which group of the patch's columns the thread takes. #}
{% macro take_group() %}
    let own_group = thread % TILE_GROUPS;
    let own_tile = thread / (TILE_GROUPS * GROUP_THREADS);
    // A thread past the last tile has no rows to take, but must still meet the barriers.
    let is_past = tile_column + own_tile >= end_tile().y;
{% endmacro %}

{# Passes the sums through the stage, and runs the caller's statements for each row that the thread takes. They are told the
   row `r` of fragments, and can name `patch_row`. #}
{% macro each_own_row(tiling) %}
{% set units, block = tiling.units, caller %}
{% for r in range(units.fragments) %}
{% if not loop.first %}
    workgroupBarrier();
{% endif %}
{% for c in range(units.fragments) %}
    {{ matrix.store("stage", "subgroup_row * SUMS_PITCH + subgroup_column / 4u + %du" % (c * units.shape.n // 4), "SUMS_PITCH", "fragment%d_%d" % (r, c)) }};
{% endfor %}
    workgroupBarrier();
    if !is_past {
{% call loops.repeat("own_row", units.shared_rows // units.group_threads(tiling.grouping), tiling.unrolled) %}
        let shared_row = own_row * GROUP_THREADS + thread / TILE_GROUPS % GROUP_THREADS;
        let patch_row = {{ r }}u * SHARED_ROWS + shared_row;
        let first_quad = shared_row * SUMS_PITCH + own_tile * (WIDTH / 4u) + own_group / 4u;
{{ block(r) -}}
{% endcall %}
    }
{% endfor %}
{% endmacro %}

{# Inside `each_own_row`, the whole sum for one column of the thread's group, and those for one quad of its columns. #}
{% macro own_sum(tiling, r, quad, component) -%}
{% set column = "xyzw".index(component) * tiling.tile.width // 4 + quad * tiling.grouping.spacing %}
{{ tiling.formula.sum_type }}(bitcast<{{ tiling.units.shape.result }}>(stage[first_quad + {{ column // 4 }}u][own_group % 4u]))
{{- " + %s.%s" % (banked(tiling, r, quad), component) if tiling.blocks > 1 }}
{%- endmacro %}

{% macro own_sums(tiling, r, quad) -%}
vec4({% for component in "xyzw" %}{{ own_sum(tiling, r, quad, component) }}, {% endfor %})
{%- endmacro %}

{% macro banked(tiling, r, quad) -%}
banked[({{ r }}u * SHARED_ROWS / GROUP_THREADS + own_row) * {{ tiling.grouping.size // 4 }}u + {{ quad }}u]
{%- endmacro %}
