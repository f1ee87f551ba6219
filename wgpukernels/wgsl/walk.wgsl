// The HNSW walk. One workgroup takes one query: greedily down the upper layers, which is a beam of one,
// then with a beam of `params.beam` on the base layer. After `params.steps` expansions it saves its
// state, and a later dispatch resumes.
//
// Workgroup memory sets occupancy, so the table of visited nodes is small and forgets on collision.
// That costs a repeated distance but never changes the result. The beam takes {{ shape.capacity * 8 }} bytes and the table {{ shape.visited * 4 }}.
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/beam.wgsl" %}
@group(0) @binding({{ pages + 1 }}) var<storage, read> upper_starts: array<u32>;
@group(0) @binding({{ pages + 2 }}) var<storage, read> upper_links: array<u32>;
@group(0) @binding({{ pages + 3 }}) var<storage, read_write> states: array<vec2u>;
@group(0) @binding({{ pages + 4 }}) var<uniform> params: Params;

var<workgroup> visited: array<atomic<u32>, {{ shape.visited }}>;

fn forget_visits() {
    for (var slot = thread; slot < {{ shape.visited }}u; slot += THREADS) {
        atomicStore(&visited[slot], NONE);
    }
}

fn visit(node: u32) -> bool {
    let slot = (node * 0x9e3779b1u) >> {{ 33 - shape.visited.bit_length() }}u;
    return atomicExchange(&visited[slot], node) != node;
}

// This thread's link from a node. Above the top level there is one link, to the entry node.
fn link_from(node: u32, level: u32) -> u32 {
    if level == 0u {
        if thread < params.base_width {
            return base_link(node, thread);
        }
    } else if level > params.top_level {
        return select(NONE, params.entry, thread == 0u);
    } else if thread < params.upper_width {
        return upper_links[(upper_starts[node] + level - 1u) * params.upper_width + thread];
    }
    return NONE;
}

@compute @workgroup_size({{ shape.threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    query = group_number(id);
    let saved = load_header(vec4u(WALKING, params.top_level + 1u, 0u, 0u));
    if saved.x != WALKING {
        return;
    }
    var level = saved.y;
    open_beam(params.resume == 1u, saved.z);
    forget_visits();

    var next = NONE;
    for (var step = 0u; ; step++) {
        next = workgroupUniformLoad(&first_unexpanded);
        if (next == NONE && level == 0u) || step == params.steps {
            break;
        }
        if next == NONE {
            level--;
            next = 0u;
            // A node that lost to the best one so far may well belong in the wider beam.
            if level == 0u {
                forget_visits();
                workgroupBarrier();
            }
        }
        var link = link_from(beam[next].y >> 1u, level);
        if link != NONE && !visit(link) {
            link = NONE;
        }
        offer(link, select(1u, params.beam, level == 0u), next);
        level = min(level, params.top_level);
    }
    save_beam(select(WALKING, WALKED, next == NONE && level == 0u), level, next);
}
