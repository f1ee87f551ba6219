// The launcher's parameters, and the workgroup's number on a grid that it may have folded.
// A folded grid can overshoot: a kernel returns at once when its number reaches `params.groups`.

struct Params {
{% for name, type in param_fields %}
    {{ name }}: {{ type }},
{% endfor %}
}

fn group_number(id: vec3u) -> u32 {
    return id.y * params.grid_width + id.x;
}

