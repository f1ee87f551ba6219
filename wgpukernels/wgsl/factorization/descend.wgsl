// Coordinate descent on a block of a factor: each value in turn takes its best value of at least 0, given the others.
// It also adds up each row's projected gradients, which vanish at a minimum.
//
// A thread takes one row, eight values at a time, with no workgroup memory.
var<storage, read> numerators: array<vec4f>;
var<storage, read> gram: array<vec4f>;
var<storage, read_write> row_major: array<vec4f>;
var<storage, read_write> transposed: array<f32>;
var<storage, read_write> violations: array<f32>;

fn gram_panel(component: u32, panel: u32) -> mat2x4f {
    return mat2x4f(gram[component * params.quads + 2u * panel], gram[component * params.quads + 2u * panel + 1u]);
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * {{ threads }}u + thread;
    if row >= params.rows {
        return;
    }
    var violation = select(violations[row], 0.0, params.first_panel == 0u);
    for (var panel = params.first_panel; panel < params.end_panel; panel++) {
        let at = row * params.quads + 2u * panel;
        var values = mat2x4f(row_major[at], row_major[at + 1u]);
        var gradients = mat2x4f();
        for (var first = 0u; first < 4u * params.quads; first += 8u) {
{% for i in range(8) %}
            gradients += gram_panel(first + {{ i }}u, panel) * transposed[(first + {{ i }}u) * params.rows + row];
{% endfor %}
        }
        gradients += values * params.l2 + mat2x4f(params.l1 - numerators[at], params.l1 - numerators[at + 1u]);
{% for i in range(8) %}
{% set place = "[%d][%d]" % (i // 4, i % 4) %}
        {
            let products = gram_panel(8u * panel + {{ i }}u, panel);
            let curvature = products{{ place }} + params.l2;
            let gradient = gradients{{ place }};
            let before = values{{ place }};
            let after = select(before, max(before - gradient / curvature, 0.0), curvature > 0x1p-100f);
            violation += abs(select(gradient, min(gradient, 0.0), before == 0.0));
            gradients += products * (after - before);
            values{{ place }} = after;
            transposed[(8u * panel + {{ i }}u) * params.rows + row] = after;
        }
{% endfor %}
        row_major[at] = values[0];
        row_major[at + 1u] = values[1];
    }
    violations[row] = violation;
}
