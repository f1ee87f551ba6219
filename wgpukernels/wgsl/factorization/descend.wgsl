// Coordinate descent on a block of a factor: each value in turn takes its best value of at least 0, given the others.
// It also adds up each row's projected gradients, which vanish at a minimum.
//
// A thread takes one row, a panel of eight values at a time, with no workgroup memory. If `shuffled`, `order` lists
// the components of each panel, whose values are then read one by one.
{% set Word = "f32" if shuffled else "vec4f" %}
var<storage, read> numerators: array<{{ Word }}>;
var<storage, read> gram: array<{{ Word }}>;
{% if shuffled %}
var<storage, read> order: array<u32>;
{% endif %}
var<storage, read_write> row_major: array<{{ Word }}>;
var<storage, read_write> transposed: array<f32>;
var<storage, read_write> violations: array<f32>;

{# The panel's values in one row of a matrix. #}
{% macro panel_of(matrix, row) -%}
{% if shuffled -%}
mat2x4f({% for i in range(8) %}{{ matrix }}[4u * ({{ row }}) * params.quads + component{{ i }}], {% endfor %})
{%- else -%}
mat2x4f({% for i in range(2) %}{{ matrix }}[({{ row }}) * params.quads + 2u * panel + {{ i }}u], {% endfor %})
{%- endif %}
{%- endmacro %}
@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group_number(id) * {{ threads }}u + thread;
    if row >= params.rows {
        return;
    }
    var violation = select(violations[row], 0.0, params.first_panel == 0u);
    for (var panel = params.first_panel; panel < params.end_panel; panel++) {
{% for i in range(8) %}
        let component{{ i }} = {{ ("order[8u * panel + %du]" if shuffled else "8u * panel + %du") % i }};
{% endfor %}
        var values = {{ panel_of("row_major", "row") }};
        var gradients = mat2x4f();
        for (var first = 0u; first < 4u * params.quads; first += 8u) {
{% for i in range(8) %}
            gradients += {{ panel_of("gram", "first + %du" % i) }} * transposed[(first + {{ i }}u) * params.rows + row];
{% endfor %}
        }
        let targets = {{ panel_of("numerators", "row") }};
        gradients += values * params.l2 + mat2x4f(params.l1 - targets[0], params.l1 - targets[1]);
{% for i in range(8) %}
{% set place = "[%d][%d]" % (i // 4, i % 4) %}
        {
            let products = {{ panel_of("gram", "component%d" % i) }};
            let curvature = products{{ place }} + params.l2;
            let gradient = gradients{{ place }};
            let before = values{{ place }};
            let after = select(before, max(before - gradient / curvature, 0.0), curvature > 0x1p-100f);
            violation += abs(select(gradient, min(gradient, 0.0), before == 0.0));
            gradients += products * (after - before);
            values{{ place }} = after;
            transposed[component{{ i }} * params.rows + row] = after;
{% if shuffled %}
            row_major[4u * row * params.quads + component{{ i }}] = after;
{% endif %}
        }
{% endfor %}
{% if not shuffled %}
        row_major[row * params.quads + 2u * panel] = values[0];
        row_major[row * params.quads + 2u * panel + 1u] = values[1];
{% endif %}
    }
    violations[row] = violation;
}
