// Chooses how to split each node of one level of a k-d tree: along the axis where a sample of its rows spreads most.
//
// A thread takes one node, with no workgroup memory. It writes the axis and a typical row of the node.
{% import "neighbors/tree/lib/points.wgsl" as points %}
{{ points.declare_source(layout, format) }}
var<storage, read> order: array<vec2u>;  // the entries that the level above sorted; unused for the root
var<storage, read_write> axes: array<vec2u>;

const SAMPLES = 24u;

// Steps of the golden ratio, since even ones could see a single column of a grid.
fn sampled_row(node: u32, sample: u32) -> u32 {
    let first = node * params.length;
    let count = min(params.rows - first, params.length);
    let slot = first + min(u32(fract(f32(sample) * 0.618034 + 0.5) * f32(count)), count - 1u);
    return select(order[slot].y, slot, params.nodes == 1u);
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let node = group_number(id) * {{ threads }}u + thread;
    if node >= params.nodes || node * params.length >= params.rows {
        return;
    }
    let typical = sampled_row(node, 0u);
    var low = source_point(typical);
    var high = low;
    for (var sample = 1u + params.zero; sample < SAMPLES; sample++) {
        let point = source_point(sampled_row(node, sample));
        low = lesser(low, point);
        high = greater(high, point);
    }
    var widest = vec2u();
{% for axis in range(4 * layout.quads) %}
    let spread{{ axis }} = magnitude(difference(low.quads[{{ axis // 4 }}], high.quads[{{ axis // 4 }}])[{{ axis % 4 }}]);
    widest = select(widest, vec2u({{ axis }}u, spread{{ axis }}), spread{{ axis }} > widest.y);
{% endfor %}
    axes[node] = vec2u(widest.x, typical);
}
