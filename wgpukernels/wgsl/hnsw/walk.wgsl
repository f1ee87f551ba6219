// The HNSW walk, for search and for insertion. One workgroup takes one query: greedily down the upper
// layers, which is a beam of one, then with a beam of `params.beam` on its last layer. After `params.steps`
// expansions it saves its state, and a later dispatch resumes.
//
// A search follows links to duplicates last, as if on a layer below the base: copies of one row would otherwise
// fill the beam and end the walk early.
//
// Workgroup memory sets occupancy, so the table of visited nodes is small and forgets on collision.
// That costs a repeated distance but never changes the result. The beam takes {{ shape.capacity * 8 }} bytes and the table {{ shape.visited * 4 }}.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "hnsw/lib/links.wgsl" as lists %}
{% import "hnsw/lib/distance.wgsl" as distances %}
{% import "hnsw/lib/beam.wgsl" as beams %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/requests.wgsl" %}
{{ vectors.declare(records) }}
{{ lists.declare(links) }}
{{ distances.declare(formula, records, shape, query_is_node=false) }}
{{ beams.declare(shape) }}
var<storage, read> queries: array<vec4<{{ formula.form.word_type }}>>;
var<storage, read_write> states: array<vec2u>;

const DUPLICATES_LEVEL = -1;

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

// The node that this thread's link leads to. Above the top level there is one link, to the entry node.
fn follow(node: u32, level: i32) -> u32 {
    if level > i32(params.top_level) {
        return select(NONE, params.entry, thread == 0u);
    }
    let link = link_at(node, u32(max(level, 0)), thread);
    // Another thread's `add` may have linked nodes that this call does not know.
    let known = (link & NODE_BITS) < params.nodes;
    return select(NONE, link & NODE_BITS, known && is_duplicate(link) == (level == DUPLICATES_LEVEL));
}

fn reopen_those_with_duplicates() {
    for (var place = thread; place < params.beam; place += THREADS) {
        let entry = beam[place].y;
        if entry != NONE && is_duplicate(link_at(entry >> 1u, 0u, BASE_WIDTH - 1u)) {
            beam[place].y = entry & ~1u;
            atomicMin(&first_unexpanded, place);
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let walk = params.first + group_number(id);
    let start = state_start(walk);
    var saved = vec4u(WALKING, params.top_level + 1u, 0u, params.last_level);
    if params.resume == 1u {
        saved = vec4u(states[start + PROGRESS], states[start + AIM]);
    }
    var own_beam = params.beam;
    if params.requests != NONE {
        own_beam = states[request_start(walk) + WIDTHS].x;
    }
    let width = broadcast(select(0u, own_beam, saved.x == WALKING), thread);
    if width == 0u {
        return;
    }
    var level = i32(broadcast(saved.y, thread));
    let last_level = i32(broadcast(saved.w, thread));
    let wide_level = max(last_level, 0);
    open_beam(walk, params.resume * params.beam, saved.z);
    set_query(walk);
    forget_visits();

    var next = NONE;
    for (var step = 0u; ; step++) {
        next = workgroupUniformLoad(&first_unexpanded);
        if next == NONE && level > last_level {
            level--;
            next = 0u;
            if level == DUPLICATES_LEVEL {
                reopen_those_with_duplicates();
                next = workgroupUniformLoad(&first_unexpanded);
            } else if level == wide_level {
                // A node that lost to the best one so far may well belong in the wider beam.
                forget_visits();
                workgroupBarrier();
            }
        }
        if next == NONE || step == params.steps {
            break;
        }
        var node = follow(beam[next].y >> 1u, level);
        if node != NONE && !visit(node) {
            node = NONE;
        }
        offer(node, select(1u, width, level <= wide_level), next);
        level = min(level, i32(params.top_level));
    }

    if thread == 0u {
        states[start + PROGRESS] = vec2u(select(WALKING, WALKED, next == NONE), u32(level));
        states[start + AIM] = vec2u(next, u32(last_level));
    }
    for (var place = thread; place < params.beam; place += THREADS) {
        states[start + HEADER + place] = beam[place];
    }
}
