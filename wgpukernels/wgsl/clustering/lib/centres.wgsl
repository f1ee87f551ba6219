{# What the kernels of k-means share. `reading` describes a `Portion` of clustering/dataset.py.

   Centres have the rows' encoding, and are padded with zeros to `params.quads` groups of four values. Differences
   are multiplied by `params.scale`, a power of two that keeps their squares and sums within float32's range. #}
{% import "lib/chunk.wgsl" as chunk %}
{% import "sparse/lib/values.wgsl" as values %}

{% macro declare_rows(reading) %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{% if reading.sparse %}
{% include "lib/encodings/float64.wgsl" %}
var<storage, read> columns: array<u32>;
{{ values.declare("source", reading.format.encoding.is_wide) }}
{% else %}
{{ chunk.declare(reading.format, reading.aligned) }}
{% endif %}
{% endmacro %}

{# After `declare_rows`, defines `residual(start, centre, quad)`: four values of a row, less those of a centre. #}
{% macro declare_residual(reading) %}
var<storage, read> centres: array<vec4u>;

fn residual(start: u32, centre: u32, quad: u32) -> vec4f {
    let at = centre * params.quads + quad;
{% if reading.format.encoding.is_wide %}
    let values = exact_difference(split(doubles_in(centres[2u * at], centres[2u * at + 1u])), source_split_quad(start, quad));
{% else %}
    let values = bitcast<vec4f>(source_quad(start, quad)) - bitcast<vec4f>(centres[at]);
{% endif %}
    return fenced(values * params.scale);
}
{% endmacro %}

{# Defines `given_weight(row)`, and `has_direction(row)`, which is false for a zero row under cosine. #}
{% macro declare_weights(cosine) %}
var<storage, read> weights: array<f32>;
{% if cosine %}
var<storage, read> source_stats: array<u32>;
{% endif %}

fn given_weight(row: u32) -> f32 {
    return select(1.0, weights[row * params.weighted], params.weighted == 1u);
}

fn has_direction(row: u32) -> bool {
    return {{ "(source_stats[row] & NO_DIRECTION) == 0u" if cosine else "true" }};
}
{% endmacro %}

{# Statements that store `best`, the square distance and the label of `row`. `count` goes in its tally. #}
{% macro store_assignment(is_last, count) %}
        // A zero row is at cosine distance 1 from every centre, and moves none.
        let square = select(2.0 * params.scale * params.scale, from_bits(best.x), has_direction(row));
        let weight = select(0.0, given_weight(row), has_direction(row));
        let is_last = {{ is_last }};
        entries[row] = vec2u(select(0u, best.y, has_direction(row)), row);
        squares[row] = select(best.x, 0u, is_last & !is_normal(weight));
        tallies[row] = vec4u(bitcast<vec3u>(vec3f(weight, given_weight(row) * square, {{ count }})), hashed(params.first_row + row + 1u));
{%- endmacro %}

{# After `declare_rows`, defines `copy_row(row, centre, first, step)`. A whole workgroup of `step` threads calls it,
   to copy a row to `name`. #}
{% macro declare_copy(reading, name) %}
var<storage, read_write> {{ name }}: array<u32>;
{% if reading.sparse %}
var<storage, read> row_starts: array<u32>;
{% endif %}

fn copy_row(row: u32, centre: u32, first: u32, step: u32) {
{% set words = reading.format.encoding.bits // 32 %}
    const VALUE_WORDS = {{ words }}u;
{% if reading.sparse %}
    for (var quad = first; quad < params.quads; quad += step) {
{% for word in range(4 * words) %}
        {{ name }}[(centre * params.quads + quad) * 4u * VALUE_WORDS + {{ word }}u] = 0u;
{% endfor %}
    }
    storageBarrier();
    let start = min(row, params.rows - 1u);
    for (var at = row_starts[start] + first; at < row_starts[start + 1u]; at += step) {
{% for word in range(words) %}
        {{ name }}[(centre * params.quads * 4u + columns[at]) * VALUE_WORDS + {{ word }}u] = source_raw[at]{{ "[%d]" % word if words > 1 }};
{% endfor %}
    }
{% else %}
    for (var word = first; word < params.dim * VALUE_WORDS; word += step) {
        {{ name }}[centre * params.quads * 4u * VALUE_WORDS + word] = source_word(source_start(row) + word);
    }
{% endif %}
}
{% endmacro %}
