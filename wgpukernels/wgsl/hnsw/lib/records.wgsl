{# The nodes' vectors. `records` is a `RecordLayout` of hnsw/records.py, and `access` is read or read_write. #}
{% import "hnsw/lib/pages.wgsl" as paged %}
{% import "lib/encoding.wgsl" as coding %}

{% macro declare(records, access="read") %}
{{ paged.bind("records", records.pages, access, "vec4u") }}
{{ coding.declare(records.encoding) }}
// A load is 16 bytes. The vector takes LOADS of them. If it has a scale or an inverse norm, one more load holds both.
const LOADS = {{ records.loads }}u;
const LOAD_QUADS = PER_WORD;

fn record_start(node: u32) -> u32 {
    return {{ paged.row(records.pages, "node") }} * {{ records.stride }}u;
}

fn load_record(node: u32, load: u32) -> vec4u {
    var words = vec4u();
{% call(page) paged.holding("records", records.pages, "node") %}
    words = {{ page }}[record_start(node) + load];
{% endcall %}
    return words;
}

fn scale_of(node: u32) -> f32 {
    return {{ "bitcast<f32>(load_record(node, LOADS).x)" if records.encoding.scaled else "1.0" }};
}

fn inverse_norm_of(node: u32) -> f32 {
    return {{ "bitcast<f32>(load_record(node, LOADS).y)" if records.normalized else "1.0" }};
}

// Four of the values in a load.
fn quad_of(words: vec4u, quad: u32, scale: f32) -> vec4f {
    return bitcast<vec4f>(decode_quad(words, quad, scale));
}

// Values 4 * quad to 4 * quad + 3 of a node's vector.
fn node_quad(node: u32, quad: u32) -> vec4f {
    return quad_of(load_record(node, quad / LOAD_QUADS), quad % LOAD_QUADS, scale_of(node));
}
{% endmacro %}
