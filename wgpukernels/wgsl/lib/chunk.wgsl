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

{# Binds the rows, and defines the functions that decode them. With `aligned`, loads take up to four words.
     source_values(start, features)   the float32 bits of any four features of the row at `start`
     source_quad(start, quad)         the same for features 4 * quad to 4 * quad + 3, with zeros past the end
     source_split, source_split_quad  the same values with no rounding, as a `Split`
     source_load(start, load)         for bits: words 4 * load to 4 * load + 3, with zeros past the end
     source_trailer(start)            for rows that have one
     source_bytes(start, quad)        for those of them that are quantized: four codes as bytes #}
{% macro declare(format, aligned=false) %}
{% set load_words = [format.encoding.load_words, 4] | min if aligned else 1 %}
{{ coding.declare(format.encoding) }}
{{ bind(format, load_words) }}
fn source_words(at: vec4u) -> vec4u {
    return vec4u(source_word(at.x), source_word(at.y), source_word(at.z), source_word(at.w));
}

{% if format.encoding.has_trailer %}
const TRAILER_WORDS = {{ format.encoding.trailer_words }}u;

fn source_trailer(start: u32) -> {{ format.encoding.trailer_type }} {
    let at = start + params.dim / PER_WORD + vec4u(0u, 1u, 2u, 3u);
    let head = source_words(at);
    return {{ coding.trailer(format.encoding, "head", "source_words(at + 4u)") }};
}

fn source_bytes(start: u32, quad: u32) -> u32 {
    return {{ "plane_bytes(source_word(start + 4u * quad / PER_WORD), quad % (PER_WORD / 4u))" if format.encoding.bits <= 8 else "0u" }};
}

{% elif format.encoding.is_truth %}
fn source_load(start: u32, load: u32) -> vec4u {
{% if aligned %}
    return source[start / 4u + load];
{% else %}
    let places = 4u * load + vec4u(0u, 1u, 2u, 3u);
    let inside = 32u * places < vec4u(params.dim);
    return select(vec4u(), source_words(start + select(vec4u(), places, inside)), inside);
{% endif %}
}

{% endif %}
{{ wide_values(aligned) if format.encoding.is_wide else narrow_values(aligned, load_words) -}}
{% endmacro %}

{% macro narrow_values(aligned, load_words) %}
fn source_values(start: u32, features: vec4u) -> vec4u {
    let at = start + features / PER_WORD;
    let places = features % PER_WORD;
    return vec4u(
        decode(source_word(at.x), places.x, features.x),
        decode(source_word(at.y), places.y, features.y),
        decode(source_word(at.z), places.z, features.z),
        decode(source_word(at.w), places.w, features.w),
    );
}

fn source_quad(start: u32, quad: u32) -> vec4u {
{% if aligned %}
    const LOAD_WORDS = {{ load_words }}u;
    const LOAD_QUADS = LOAD_WORDS * PER_WORD / 4u;
    let words = vec4u(source[start / LOAD_WORDS + quad / LOAD_QUADS]{{ ", vec2u()" if load_words == 2 }});
    return decode_quad(words, quad % LOAD_QUADS, 4u * quad);
{% else %}
    let features = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let bits = source_values(start, min(features, vec4u(params.dim - 1u)));
    return select(vec4u(), bits, features < vec4u(params.dim));
{% endif %}
}

fn source_doubles(start: u32, features: vec4u) -> Doubles {
    return as_doubles(source_values(start, features));
}

fn source_split(start: u32, features: vec4u) -> Split {
    return Split(bitcast<vec4f>(source_values(start, features)), vec4f(), vec4f());
}

fn source_split_quad(start: u32, quad: u32) -> Split {
    return Split(bitcast<vec4f>(source_quad(start, quad)), vec4f(), vec4f());
}
{% endmacro %}

{% macro wide_values(aligned) %}
fn source_doubles(start: u32, features: vec4u) -> Doubles {
    return Doubles(source_words(start + 2u * features), source_words(start + 2u * features + 1u));
}

fn source_doubles_quad(start: u32, quad: u32) -> Doubles {
{% if aligned %}
    return doubles_in(source[start / 4u + 2u * quad], source[start / 4u + 2u * quad + 1u]);
{% else %}
    let features = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let values = source_doubles(start, min(features, vec4u(params.dim - 1u)));
    let inside = features < vec4u(params.dim);
    return Doubles(select(vec4u(), values.low, inside), select(vec4u(), values.high, inside));
{% endif %}
}

fn source_values(start: u32, features: vec4u) -> vec4u {
    return narrowed(source_doubles(start, features));
}

fn source_quad(start: u32, quad: u32) -> vec4u {
    return narrowed(source_doubles_quad(start, quad));
}

fn source_split(start: u32, features: vec4u) -> Split {
    return split(source_doubles(start, features));
}

fn source_split_quad(start: u32, quad: u32) -> Split {
    return split(source_doubles_quad(start, quad));
}
{% endmacro %}
