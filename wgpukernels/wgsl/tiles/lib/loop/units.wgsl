{# The accumulator that keeps the tile loop's sums in the matrix units, for products of bytes. Kernels use it only through
   tile_loop.wgsl. `tiling.units` is a `MatrixUnits` of tiles/matrix_units.py.

   A workgroup takes a patch of several tiles, whose first is at `tile_row` and `tile_column`. It reads the same panels as
   registers.wgsl and gives the same groups, so no other kernel can tell which of the two ran.

   The subgroups form a grid, and each holds a grid of fragments. A thread cannot read a fragment, so the sums reach the
   epilogue through workgroup memory, one row of fragments at a time. They reuse the stage, because the less of that memory
   a workgroup takes, the more of them run at once and hide each other's waits. #}
{% import "lib/loops.wgsl" as loops %}
{% import "tiles/lib/loop/grid.wgsl" as grid %}
{% import "tiles/lib/loop/results.wgsl" as results %}
{% import "tiles/lib/loop/subgroup_matrix.wgsl" as matrix %}
{% import "tiles/lib/loop/unit_staging.wgsl" as staging %}

{% macro declare(tiling) %}
{% set units = tiling.units %}
{% call grid.declare(tiling.tile, tiling.patch) %}
const THREADS = {{ units.threads }}u;
{% endcall %}
const SHARED_ROWS = {{ units.shared_rows }}u;
const SUMS_PITCH = {{ units.sums_pitch }}u;
const TILE_GROUPS = {{ tiling.grouping.per_tile }}u;
// The threads that take the same group, each with its own rows.
const GROUP_THREADS = {{ units.group_threads(tiling.grouping) }}u;

var<workgroup> patch_stats: array<{{ tiling.formula.form.stats_type }}, {{ units.height }}>;  // of the left operand

{{ staging.declare(units) }}
{% endmacro %}

{% macro run(tiling, steps) %}
{% set units, shape = tiling.units, tiling.units.shape %}
{% set fragments = range(units.fragments) %}
    // Where the subgroup's first fragment starts. Its next one down is SHARED_ROWS further.
    let subgroup_row = {{ matrix.subgroup() }} / {{ units.subgroups }}u % {{ units.subgroups }}u * {{ shape.m }}u;
    let subgroup_column = {{ matrix.subgroup() }} % {{ units.subgroups }}u * {{ units.fragments * shape.n }}u;
{% for r in fragments %}
{% for c in fragments %}
    var fragment{{ r }}_{{ c }} = {{ matrix.zeros(shape) }};
{% endfor %}
{% endfor %}
{{ staging.start(units, steps) }}
    for (var row = thread; row < {{ units.height }}u; row += THREADS) {
        patch_stats[row] = left_stats[min(tile_row * HEIGHT + row, params.tile_rows * HEIGHT - 1u)];
    }
    for (var turn = 0u; turn * STAGE_QUADS * SHARE_WORDS < {{ steps }} * STEP; turn++) {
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
    let own_group = thread % TILE_GROUPS;
    let own_tile = thread / (TILE_GROUPS * GROUP_THREADS);
    // A thread past the last tile has no rows to take, but must still meet the barriers.
    let is_past = tile_column + own_tile >= params.tile_columns;
    {
        let tile_column = select(tile_column + own_tile, tile_column, is_past);
{{ results.with_group(tiling.grouping, "own_group", "TILE_GROUPS", block) -}}
    }
{% endmacro %}

{% macro each_row(tiling, group, block) %}
{% set units = tiling.units %}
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
        let row = tile_row * HEIGHT + {{ r }}u * SHARED_ROWS + shared_row;
        let row_stats = patch_stats[{{ r }}u * SHARED_ROWS + shared_row];
        let first_quad = shared_row * SUMS_PITCH + own_tile * (WIDTH / 4u) + own_group / 4u;
{% call(quad, component) results.with_distances(group, block) %}
{% set column = "xyzw".index(component) * tiling.tile.width // 4 + quad * tiling.grouping.spacing %}
i32(bitcast<{{ units.shape.result }}>(stage[first_quad + {{ column // 4 }}u][own_group % 4u])), 0.0
{% endcall %}
{% endcall %}
    }
{% endfor %}
{% endmacro %}
