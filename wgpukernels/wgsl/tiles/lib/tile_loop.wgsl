{# The tile loop computes a formula for all pairs of rows of two operands, one tile of pairs in each workgroup.
   `tiling` is a `TileLoop` of tiles/tile_loop.py. A kernel that uses it has three parts:

     loader       `load_left` and `load_right`, which read the operands. They usually come from loop/panels.wgsl.
     accumulator  holds the sums, and decides which thread gets which pairs. It is loop/registers.wgsl, or loop/units.wgsl
                  if the tiling has matrix `units`. A kernel that may get those also calls `enable` and `more_builtins`.
     epilogue     the kernel's own statements, which store or reduce the results.

   The macros here are the accumulator's whole interface, so an epilogue does not depend on where the sums are held:

     tile_loop.run(tiling)
     call(group) tile_loop.each_group(tiling)
         what all rows share, from `group.columns`
         call(columns) tile_loop.each_row(tiling, group)
             what to do with one row's distances

   An accumulator may put a call block in a loop, in a scope or between barriers. So a block must not return, and what
   it declares ends with it. Padding is visited too, so a block checks its row and columns before it stores. #}
{% import "metrics/lib/formula.wgsl" as formulas %}
{% import "tiles/lib/loop/registers.wgsl" as registers %}
{% import "tiles/lib/loop/subgroup_matrix.wgsl" as matrix %}
{% import "tiles/lib/loop/units.wgsl" as units %}

{# Goes before every declaration. #}
{% macro enable(tiling) %}
{{ matrix.enable(tiling.units.shape) if tiling.units -}}
{% endmacro %}

{# Ends the list of the entry point's parameters. #}
{% macro more_builtins(tiling) -%}
{{ ", " ~ matrix.builtin() if tiling.units }}
{%- endmacro %}

{# The entry point's value for a parameter named `subgroup`, which any other function needs if it calls `run`. #}
{% macro subgroup(tiling) -%}
{{ matrix.subgroup() if tiling.units else "0u" }}
{%- endmacro %}

{# Goes at module scope. A kernel can then name THREADS, the tile's HEIGHT and WIDTH, STEP and `tile_of`.
   `first_tile` is a WGSL expression for the tile row and tile column at which the launch starts. #}
{% macro declare(tiling, first_tile="vec2u()") %}
{{ formulas.library(tiling.formula) }}
{{ formulas.define(tiling.formula) }}
{{ units.declare(tiling, first_tile) if tiling.units else registers.declare(tiling) }}
{% endmacro %}

{# Starts an entry point that takes every tile from `first_tile`, and defines `tile_row` and `tile_column`. #}
{% macro enter(first_tile="vec2u()") %}
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let tile_row = {{ first_tile }}.x + tile_of(group).x;
    let tile_column = {{ first_tile }}.y + tile_of(group).y;
{% endmacro %}

{# Sums the tile's pairs. It needs `thread`, `tile_row` and `tile_column`. `steps` is a WGSL expression.
   The results can then be visited once, by `each_group` or by `each_quad`. #}
{% macro run(tiling, steps="params.steps") %}
{{ (units if tiling.units else registers).run(tiling, steps) }}
{% endmacro %}

{# Runs the block for each group of columns that the thread takes, as `tiling.grouping` lays them out. The loader must be
   loop/panels.wgsl. The block gets a `group` of WGSL expressions, which need no brackets around them:

     columns   a list of up to 32, in ascending order. Each has its `number` in the right operand, and its `stats`.
     spacing   from one column's number to the next
     per_tile  the number of groups in a tile
     place     which of those this is #}
{% macro each_group(tiling) %}
{{ (units if tiling.units else registers).each_group(tiling, caller) }}
{% endmacro %}

{# Inside `each_group`, runs the block for each row that the thread takes with that group. The block can name `row` and
   `row_stats`. It gets the group's `columns`, each of which now also has its `distance` from the row. #}
{% macro each_row(tiling, group) %}
{{ (units if tiling.units else registers).each_row(tiling, group, caller) }}
{% endmacro %}

{# Declares a zeroed value of a `type` for each of the thread's rows, which lasts from one tile of a tile row to the next.
   Inside `each_row`, `row_state` names that of `row`. Only the registers have these. #}
{% macro declare_row_states(tiling, name, type) %}
{{ registers.declare_row_states(tiling, name, type) -}}
{% endmacro %}

{% macro row_state(name) -%}
{{ registers.row_state(name) }}
{%- endmacro %}

{# Runs the block for each vec4 of unfinished sums that the thread takes. This is for a loader of plain matrices, whose
   quads are four neighbouring rows. The block gets the WGSL expressions `row`, `quad` (its first column / 4) and `sums`. #}
{% macro each_quad(tiling) %}
{{ (units if tiling.units else registers).each_quad(tiling, caller) }}
{% endmacro %}
