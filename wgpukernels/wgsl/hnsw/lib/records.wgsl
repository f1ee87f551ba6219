{# The nodes' vectors. `records` is a `RecordLayout` of hnsw/records.py, and `access` is read or read_write. #}
{% import "lib/pages.wgsl" as paged %}
{% import "lib/encoding.wgsl" as coding %}

{# An expression for load number `at` of the record at `start` in this page. #}
{% macro load(records, page, start, at) -%}
{% if records.encoding.is_wide -%}
doubles_in({{ page }}[{{ start }} + 2u * {{ at }}], {{ page }}[{{ start }} + 2u * {{ at }} + 1u])
{%- else -%}
{{ page }}[{{ start }} + {{ at }}]
{%- endif %}
{%- endmacro %}

{% macro declare(records, access="read") %}
{% set wide = records.encoding.is_wide %}
{{ paged.bind("records", records.pages, access, "vec4u") }}
{{ coding.declare(records.encoding) }}
// A vector takes LOADS loads. A trailer may follow: a quantized row's, or one with the inverse norm.
alias Load = {{ "Doubles" if wide else "vec4u" }};
// Not `Load()`, whose HLSL would define the zero of a vec4u a second time.
const NO_LOAD = {{ "Doubles(vec4u(0u), vec4u(0u))" if wide else "vec4u(0u)" }};
const LOADS = {{ records.loads }}u;
const LOAD_QUADS = {{ records.load_quads }}u;
const TRAILER = {{ 2 if wide else 1 }}u * LOADS;

fn record_start(node: u32) -> u32 {
    return {{ paged.row(records.pages, "node") }} * {{ records.stride }}u;
}

fn load_record(node: u32, at: u32) -> Load {
    var words = NO_LOAD;
{% call(page) paged.holding("records", records.pages, "node") %}
    words = {{ load(records, page, "record_start(node)", "at") }};
{% endcall %}
    return words;
}

fn trailer_quad(node: u32, quad: u32) -> vec4u {
    var words = vec4u();
{% call(page) paged.holding("records", records.pages, "node") %}
    words = {{ page }}[record_start(node) + TRAILER + quad];
{% endcall %}
    return words;
}

fn inverse_norm_of(node: u32) -> f32 {
    return {{ "bitcast<f32>(trailer_quad(node, 0u).y)" if records.normalized else "1.0" }};
}

{% if records.encoding.is_verbatim %}
// Four words of a load's bits, or of its codes as bytes.
fn quad_of(words: Load, load: u32, quad: u32) -> vec4u {
{% if records.encoding.has_trailer %}
    let planes = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    return vec4u({% for i in "xyzw" %}plane_bytes(words[planes.{{ i }} / LOAD_QUADS], planes.{{ i }} % LOAD_QUADS), {% endfor %});
{% else %}
    return words;
{% endif %}
}

// The record as it is, with any trailer.
const QUADS = LOADS + {{ records.encoding.trailer_words // 4 }}u;

fn node_quad(node: u32, quad: u32) -> vec4u {
    return load_record(node, quad);
}
{% else %}
// Four of the values in load number `load`, as float32.
fn quad_of(words: Load, load: u32, quad: u32) -> vec4f {
    return bitcast<vec4f>({{ "narrowed(words)" if wide else "decode_quad(words, quad, 4u * (load * LOAD_QUADS + quad))" }});
}

const QUADS = LOADS * LOAD_QUADS;

// Values 4 * quad to 4 * quad + 3 of a node's vector.
fn node_quad(node: u32, quad: u32) -> vec4f {
    return quad_of(load_record(node, quad / LOAD_QUADS), quad / LOAD_QUADS, quad % LOAD_QUADS);
}
{% endif %}
{% endmacro %}
