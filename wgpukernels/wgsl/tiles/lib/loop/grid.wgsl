{# Which pairs a workgroup and a thread take. `tile` is a `Tile` of tiles/tile_loop.py. #}
{% macro declare(tile) %}
const HEIGHT = {{ tile.height }}u;
const WIDTH = {{ tile.width }}u;
const DOWN = {{ tile.down }}u;
const ACROSS = {{ tile.across }}u;
const THREADS = DOWN * ACROSS;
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

// A thread's place down and across the workgroup. 32 neighbouring threads cover 4 x 8 places, which spreads
// their reads over the memory banks. The final masks change nothing, but let the compiler drop its bounds checks.
fn place_of(thread: u32) -> vec2u {
    let down = thread % 2u + ((thread >> 3u) & 2u) + thread / 32u / (ACROSS / 8u) * 4u;
    let across = (thread >> 1u) % 8u + thread / 32u % (ACROSS / 8u) * 8u;
    return vec2u(down & (DOWN - 1u), across & (ACROSS - 1u));
}
{% endmacro %}
