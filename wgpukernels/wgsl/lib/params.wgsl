{# The launcher appends this to every kernel. `fields` are the names and types of its parameters.
   Every kernel has `params.zero`, a zero that the compiler cannot know. #}

struct Params {
{% for name, type in fields %}
    {{ name }}: {{ type }},
{% endfor %}
}

var<uniform> params: Params;

// A large grid is folded into two dimensions, and can then have more than `params.groups` workgroups.
// A long launch runs in parts, each from its own `first_group`.
fn group_number(id: vec3u) -> u32 {
    return params.first_group + id.y * params.grid_width + id.x;
}
