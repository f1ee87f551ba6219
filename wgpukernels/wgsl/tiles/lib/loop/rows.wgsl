{# The tile loop's loader for a right operand of float32 rows that were not packed, if the tile `reads_rows`.
   `format` and `aligned` describe their `Chunk`. staging.wgsl says which values each thread loads. #}
{% import "lib/chunk.wgsl" as chunk %}

{% macro declare(format, aligned) %}
{{ chunk.declare(format, aligned) }}
// Where the four rows start that this thread loads for the current tile.
var<private> row_starts: vec4u;

// Nothing is known of these rows, so any may have values that need a rescue.
fn stats_of_column(column: u32) -> u32 {
    return HAS_HUGE;
}

fn load_right_rows(quad: u32) -> array<vec4f, 4> {
    if 4u * quad >= params.dim {
        return array<vec4f, 4>();
    }
    return array({% for i in "xyzw" %}bitcast<vec4f>(source_quad(row_starts.{{ i }}, quad)), {% endfor %});
}
{% endmacro %}

{# Goes before the loop runs on a tile. The array `numbers` has the chunk's row for each column. #}
{% macro begin_tile(numbers) %}
        let first_loaded = tile_column * WIDTH + thread / 2u % (WIDTH / 4u);
        row_starts = vec4u({% for i in range(4) %}source_start({{ numbers }}[first_loaded + {{ i }}u * (WIDTH / 4u)]), {% endfor %});
{% endmacro %}
