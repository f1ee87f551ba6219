// Adds the links back to a batch's nodes. A workgroup starts at one sorted edge, and goes on only if that is
// the first one into its list, so no two write to one list. It appends the edges, or prunes if they overflow.
// It has about {{ shape.capacity * 12 + shape.fan * (shape.team + 4) * 4 }} bytes of workgroup memory.
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "hnsw/lib/links.wgsl" as lists %}
{% import "hnsw/lib/distance.wgsl" as distances %}
{% import "hnsw/lib/beam.wgsl" as beams %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{% include "hnsw/lib/edges.wgsl" %}
{% include "hnsw/build/lib/prune.wgsl" %}
{{ vectors.declare(records) }}
{{ lists.declare(links, "read_write") }}
{{ distances.declare(formula, records, shape, query_is_node=true) }}
{{ beams.declare(shape, resumes=false) }}
var<storage, read> sorted: array<vec2u>;
var<storage, read> states: array<vec2u>;

const COINCIDENT_KEY = {{ coincident_key }}u;

// `tally` counts the links held, and from these bits on the edges arriving, duplicates and repeats.
const ARRIVING = 10u;
const DUPLICATES = 20u;
const REPEATS = 21u;

var<workgroup> tally: atomic<u32>;

fn joins(at: u32, head: vec2u) -> bool {
    return at < params.edges && sorted[at].x == head.x && layer_of(sorted[at]) == layer_of(head);
}

fn source(at: u32, head: vec2u) -> u32 {
    if thread < FAN && joins(at, head) {
        return states[state_start(task_of(sorted[at])) + TASK].x;
    }
    return NONE;
}

// Puts the pinned links at the start of `kept`, in their order, and gives their number.
fn keep_pins(held: u32, arriving: u32) -> u32 {
    if thread < FAN {
        open[thread] = held;
        open[FAN + thread] = arriving;
    }
    workgroupBarrier();
    var count = 0u;
    if thread == 0u {
        for (var slot = 0u; slot < FAN + params.most_pins; slot++) {
            if is_pinned(open[slot]) && count < BASE_WIDTH {
                kept[count] = open[slot];
                count++;
            }
        }
    }
    return broadcast(count, thread);
}

fn unflagged(link: u32) -> u32 {
    return select(link & NODE_BITS, NONE, link == NONE);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let at = params.first + group_number(id);
    if group_number(id) >= params.groups || sorted[at].x == NONE || joins(at - 1u, sorted[at]) {
        return;
    }
    thread = index;
    let head = sorted[at];
    let node = head.x;
    let layer = layer_of(head);
    if thread == 0u {
        atomicStore(&tally, 0u);
    }

    var held = link_at(node, layer, thread);
    var arriving = source(at + thread, head);
    // The node may hold an arriving link already: in a chain of dependents, it has pinned the next one.
    let repeat = arriving != NONE && arriving == (link_at(node, layer, 0u) & NODE_BITS);
    let duplicate = is_duplicate(held);
    held = select(held, NONE, duplicate);
    if is_dependent(head) {
        let anchor = states[state_start(task_of(head)) + ANCHOR];
        if anchor.x == 0u {
            held = select(held, states[state_start(task_of(head)) + TASK].x | PINNED, held == anchor.y);
            arriving = select(arriving, anchor.y & NODE_BITS, thread == 0u);
        } else if thread < anchor.x && arriving != NONE && is_dependent(sorted[at + thread]) {
            arriving |= PINNED;
        }
    }
    workgroupBarrier();
    let mine = u32(held != NONE) + (u32(arriving != NONE) << ARRIVING) + (u32(duplicate) << DUPLICATES) + (u32(repeat) << REPEATS);
    if mine != 0u {
        atomicAdd(&tally, mine);
    }
    let counts = workgroupUniformLoad(&tally);
    let holding = counts % 1024u;
    let arrivals = (counts >> ARRIVING) % 1024u;
    let width = list_width(layer) - (counts >> DUPLICATES) % 2u;
    storageBarrier();

    if holding + arrivals <= width && arrivals < FAN && counts >> REPEATS == 0u {
        if is_pinned(held) {
            set_link(node, layer, thread, held);
        }
        if arriving != NONE {
            set_link(node, layer, holding + thread, arriving);
        }
        return;
    }

    clear_beam(NONE);
    set_query(node);
    let pins = keep_pins(held, arriving);
    // The last FAN places are kept for the links already held, so that many new nodes cannot push out the long ones.
    // One call of `offer` serves them all, because a compiler copies it to every place that calls it.
    for (var next = at; ; next += FAN) {
        let is_last = !joins(next, head);
        offer(unflagged(select(arriving, held, is_last)), select(CAPACITY - FAN, CAPACITY, is_last), NONE);
        if is_last {
            break;
        }
        arriving = source(next + FAN + thread, head);
        workgroupBarrier();
    }
    // A list left full would be pruned again for every new edge.
    let count = prune(pins, width - width / 8u, list_width(layer) * 3u / 4u);
    if thread < width {
        set_link(node, layer, thread, select(NONE, kept[thread], thread < count));
    }
}
