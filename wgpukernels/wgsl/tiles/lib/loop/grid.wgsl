{# Declares the size of a tile, and which tile a workgroup takes. `tile` is a `Tile` of tiles/tile_loop.py.
   The caller is the accumulator, which declares THREADS. #}
{% macro declare(tile) %}
const HEIGHT = {{ tile.height }}u;
const WIDTH = {{ tile.width }}u;
{{ caller() -}}
const STEP = {{ tile.step }}u;

// Tiles run down a strip of this many tile rows before moving right, so operands stay in cache.
const STRIP = 64u;

// A workgroup's tile row and tile column.
fn tile_of(group: u32) -> vec2u {
    let strip = group / (STRIP * params.tile_columns);
    let in_strip = group % (STRIP * params.tile_columns);
    let strip_rows = min(STRIP, params.tile_rows - strip * STRIP);
    return vec2u(strip * STRIP + in_strip % strip_rows, in_strip / strip_rows);
}
{% endmacro %}
