{# Declares the size of a tile, and which tile a workgroup takes. `tile` is a `Tile` of tiles/tile_loop.py.
   A workgroup takes a `patch` of this many tiles down and across. The caller is the accumulator, which declares THREADS. #}
{% macro declare(tile, patch=(1, 1)) %}
{% set rows, columns = patches("params.tile_rows", patch[0]), patches("params.tile_columns", patch[1]) %}
const HEIGHT = {{ tile.height }}u;
const WIDTH = {{ tile.width }}u;
{{ caller() -}}
const STEP = {{ tile.step }}u;

// Patches run down a strip, this many high, before moving right, so operands stay in cache.
const STRIP = 64u;

// The tile row and tile column of a workgroup's first tile.
fn tile_of(group: u32) -> vec2u {
    let strip = group / (STRIP * {{ columns }});
    let in_strip = group % (STRIP * {{ columns }});
    let strip_rows = min(STRIP, {{ rows }} - strip * STRIP);
    return vec2u(strip * STRIP + in_strip % strip_rows, in_strip / strip_rows){{ " * vec2u(%du, %du)" % patch if patch != (1, 1) }};
}
{% endmacro %}

{% macro patches(tiles, in_patch) -%}
{{ "((%s + %du) / %du)" % (tiles, in_patch - 1, in_patch) if in_patch > 1 else tiles }}
{%- endmacro %}
