// Links each new copy of a row to the copy before it, both ways. The link onwards takes that one's last slot.
// A thread takes one pair, with no workgroup memory.
{% set links_binding, links_access = 1, "read_write" %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/links.wgsl" %}
@group(0) @binding(0) var<storage, read> pairs: array<vec2u>;
@group(0) @binding({{ links_binding + links.pages.total + 1 }}) var<uniform> params: Params;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pair = group_number(id) * 64u + thread;
    if pair >= params.pairs {
        return;
    }
    let earlier = pairs[pair].x;
    let node = pairs[pair].y;
    set_link(node, 0u, 0u, earlier | PINNED);

    let displaced = link_at(earlier, 0u, BASE_WIDTH - 1u);
    if is_pinned(displaced) {
        var slot = BASE_WIDTH - 2u;
        while slot > 0u && is_pinned(link_at(earlier, 0u, slot)) {
            slot--;
        }
        set_link(earlier, 0u, slot, displaced);
    }
    set_link(earlier, 0u, BASE_WIDTH - 1u, node | TWIN);
}
