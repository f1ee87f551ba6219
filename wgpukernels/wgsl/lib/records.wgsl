// The nodes' vectors, from binding 0. A load is 16 bytes. A cosine record ends with its vector's inverse norm.
{% import "lib/pages.wgsl" as paged %}

{{ paged.bind("records", records.pages, 0, "read_write" if writes_records is defined else "read", "vec4u") }}
const LOADS = {{ records.loads }}u;
const LOAD_QUADS = {{ records.load_quads }}u;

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

// Four of the values in a load.
fn quad_of(words: vec4u, quad: u32) -> vec4f {
{% if records.half %}
    let pairs = select(words.xy, words.zw, quad == 1u);
    return vec4f(unpack2x16float(pairs.x), unpack2x16float(pairs.y));
{% else %}
    return bitcast<vec4f>(words);
{% endif %}
}

fn scale_of(node: u32) -> f32 {
    return {{ "bitcast<f32>(load_record(node, LOADS).x)" if records.scaled else "1.0" }};
}

