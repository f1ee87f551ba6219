{# What the kernels of k-means share. `encoding` and `aligned` describe a `Block` of clustering/dataset.py.

   Centres have the rows' encoding, and are padded with zeros to `params.quads` groups of four values. Differences
   are multiplied by `params.scale`, a power of two that keeps their squares and sums within float32's range. #}
{% import "lib/chunk.wgsl" as chunk %}

{% macro declare_rows(reading) %}
{% include "lib/float.wgsl" %}
{% include "lib/row_stats.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "metrics/lib/joins.wgsl" %}
{{ chunk.declare(reading.format, reading.aligned) }}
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

{# After `declare_rows`, defines `copy_row(row, centre, first, step)`. It copies every `step`th word to `name`. #}
{% macro declare_copy(reading, name) %}
var<storage, read_write> {{ name }}: array<u32>;

fn copy_row(row: u32, centre: u32, first: u32, step: u32) {
    const VALUE_WORDS = {{ reading.format.encoding.bits // 32 }}u;
    for (var word = first; word < params.dim * VALUE_WORDS; word += step) {
        {{ name }}[centre * params.quads * 4u * VALUE_WORDS + word] = source_word(source_start(row) + word);
    }
}
{% endmacro %}
