// Gives each segment's share of its row's square distances from the centres. A segment covers the columns up to the
// next one's first. Its entries give exact differences, and its other columns the centre's own squares. Those are the
// squares of all its columns less those at its entries, or where that cancels, the gaps between its entries.
//
// A thread takes four centres of one segment, with no workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{{ centres.declare_rows(reading) }}
var<storage, read> starts: array<u32>;
var<storage, read> owners: array<u32>;
var<storage, read> transposed: array<vec4u>;
var<storage, read> tree: array<vec4f>;  // see tree_level.wgsl
var<storage, read_write> partials: array<vec4f>;

fn centres_at(column: u32, quad: u32) -> Split {
    let at = column * params.centre_quads + quad;
{% if reading.format.encoding.is_wide %}
    return split(doubles_in(transposed[2u * at], transposed[2u * at + 1u]));
{% else %}
    return Split(bitcast<vec4f>(transposed[at]), vec4f(), vec4f());
{% endif %}
}

// It only adds, so it is accurate however large the other columns are.
fn squares_between(first: u32, end: u32, quad: u32) -> vec4f {
    var sums = vec4f();
    for (var edges = vec2u(first, end) + params.dim; edges.x < edges.y; edges = (edges + vec2u(1u, 0u)) / 2u) {
        if edges.x % 2u == 1u {
            sums += tree[edges.x * params.centre_quads + quad];
        }
        if edges.y % 2u == 1u {
            sums += tree[(edges.y - 1u) * params.centre_quads + quad];
        }
    }
    return sums;
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_number(id) * {{ threads }}u + thread;
    let segment = item / params.centre_quads;
    let quad = item % params.centre_quads;
    if segment >= params.segments {
        return;
    }
    let start = starts[segment];
    let end = starts[segment + 1u];
    var first_column = 0u;
    var end_column = params.dim;
    if segment > 0u && owners[segment - 1u] == owners[segment] {
        first_column = columns[start];
    }
    if segment + 1u < params.segments && owners[segment + 1u] == owners[segment] {
        end_column = columns[end];
    }

    var differing = vec4f();
    var at_entries = vec4f();
    for (var at = start; at < end; at++) {
        let own = centres_at(columns[at], quad);
        let differences = fenced(exact_difference(own, source_values(vec4u(at))) * params.scale);
        let scaled = fenced(own.high * params.scale);
        differing = fma(differences, differences, differing);
        at_entries = fma(scaled, scaled, at_entries);
    }
    var covered = tree[params.centre_quads + quad];
    if end_column - first_column < params.dim {
        covered = squares_between(first_column, end_column, quad);
    }
    var elsewhere = fenced(covered - at_entries);

    let cancels = differing + elsewhere < 0.75 * covered;
    if any(cancels) {
        var gaps = vec4f();
        for (var at = start; at < end; at++) {
            gaps += squares_between(first_column, columns[at], quad);
            first_column = columns[at] + 1u;
        }
        elsewhere = select(elsewhere, gaps + squares_between(first_column, end_column, quad), cancels);
    }
    partials[item] = differing + elsewhere;
}
