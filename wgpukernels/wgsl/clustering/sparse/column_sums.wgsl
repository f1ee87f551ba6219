// For each segment of a column and each cluster, sums the entries' weighted differences from the centre and their
// weighted values, and counts those with weight. The matrix is transposed, so its `columns` are numbers of rows.
//
// A thread takes four clusters of one segment, with no workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{% import "sparse/lib/values.wgsl" as values %}
{{ centres.declare_rows(reading) }}
{{ values.declare("centres", reading.format.encoding.is_wide) }}
var<storage, read> starts: array<u32>;
var<storage, read> owners: array<u32>;
var<storage, read> entries: array<vec2u>;
var<storage, read> tallies: array<vec4u>;
var<storage, read_write> partials: array<vec4f>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    let segment = item / params.centre_quads;
    let quad = item % params.centre_quads;
    if segment >= params.segments {
        return;
    }
    let clusters = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let own = centres_values(min(clusters, vec4u(params.k - 1u)) * 4u * params.quads + owners[segment]);
    var differences = vec4f();
    var sums = vec4f();
    var counts = vec4f();
    for (var at = starts[segment]; at < starts[segment + 1u]; at++) {
        let label = entries[columns[at]].x;
        if label / 4u == quad {
            let tally = bitcast<vec3f>(tallies[columns[at]].xyz);
            let is_own = vec4f(clusters == vec4u(label));
            let value = source_values(vec4u(at));
            differences += is_own * tally.x * fenced(exact_difference(own, value) * params.scale);
            sums += is_own * tally.x * fenced(value.high * params.scale);
            counts += is_own * tally.z;
        }
    }
    partials[3u * item] = differences;
    partials[3u * item + 1u] = sums;
    partials[3u * item + 2u] = counts;
}
