{# Reading the rows of a `Chunk` of inputs/chunk.py. `format` is its `format`. #}
{% import "lib/encoding.wgsl" as coding %}

{# Binds the rows. Each element of the binding has `load_words` words. #}
{% macro bind(format, load_words=1) %}
var<storage, read> source: array<{{ "u32" if load_words == 1 else "vec%du" % load_words }}>;
{% if format.picked %}
var<storage, read> picks: array<u32>;
{% endif %}

// The row's first word. A row past the end is the last one again, so that loads need no test.
fn source_start(row: u32) -> u32 {
    let number = min(row, params.rows - 1u);
    return params.source_offset + {{ "picks[params.picks_offset + number]" if format.picked else "number" }} * params.source_stride;
}

fn source_word(at: u32) -> u32 {
    return {{ "source[at]" if load_words == 1 else "source[at / %du][at %% %du]" % (load_words, load_words) }};
}
{% endmacro %}

{# Binds the rows, and defines the functions that decode them. With `aligned`, four values take one load. #}
{% macro declare(format, aligned=false) %}
{% set load_words = format.encoding.quad_words if aligned else 1 %}
{{ coding.declare(format.encoding) }}
{{ bind(format, load_words) }}
fn source_scale(start: u32) -> f32 {
    return {{ "bitcast<f32>(source_word(start + params.scale_word))" if format.encoding.scaled else "1.0" }};
}

// The float32 bits of any four features of the row at `start`.
fn source_values(start: u32, features: vec4u, scale: f32) -> vec4u {
    let at = start + features / PER_WORD;
    let places = features % PER_WORD;
    return vec4u(
        decode(source_word(at.x), places.x, scale),
        decode(source_word(at.y), places.y, scale),
        decode(source_word(at.z), places.z, scale),
        decode(source_word(at.w), places.w, scale),
    );
}

// The same for features 4 * quad to 4 * quad + 3, with zeros past the row's end.
fn source_quad(start: u32, quad: u32, scale: f32) -> vec4u {
{% if aligned %}
    const LOAD_WORDS = {{ load_words }}u;
    const LOAD_QUADS = LOAD_WORDS * PER_WORD / 4u;
    let words = vec4u(source[start / LOAD_WORDS + quad / LOAD_QUADS]{{ ", vec2u()" if load_words == 2 }});
    return decode_quad(words, quad % LOAD_QUADS, scale);
{% else %}
    let features = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let bits = source_values(start, min(features, vec4u(params.dim - 1u)), scale);
    return select(vec4u(), bits, features < vec4u(params.dim));
{% endif %}
}
{% endmacro %}
