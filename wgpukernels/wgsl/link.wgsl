// Adds the links back to a batch's nodes. A workgroup starts at one sorted edge, and goes on only if that is
// the first one into its list, so no two write to one list. It appends the edges, or prunes if they overflow.
// It has about {{ shape.capacity * 12 + shape.fan * (shape.team + 4) * 4 }} bytes of workgroup memory.
{% set stored_query, rest, links_access = true, records.pages.total, "read_write" %}
{% set links_binding = rest + 2 %}
{% include "lib/params.wgsl" %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "lib/state.wgsl" %}
{% include "lib/records.wgsl" %}
{% include "lib/links.wgsl" %}
{% include "lib/distance.wgsl" %}
{% include "lib/beam.wgsl" %}
{% include "lib/edges.wgsl" %}
{% include "lib/prune.wgsl" %}
@group(0) @binding({{ rest }}) var<storage, read> sorted: array<vec2u>;
@group(0) @binding({{ rest + 1 }}) var<storage, read> states: array<vec2u>;
@group(0) @binding({{ links_binding + links.pages.total + 1 }}) var<uniform> params: Params;

// `tally` counts the links held, and from these bits on the edges arriving, twins and repeats.
const ARRIVING = 10u;
const TWINS = 20u;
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
    if thread == 0u {
        var count = 0u;
        for (var slot = 0u; slot < FAN + params.most_pins; slot++) {
            if is_pinned(open[slot]) && count < BASE_WIDTH {
                kept[count] = open[slot];
                count++;
            }
        }
        kept_count = count;
    }
    return workgroupUniformLoad(&kept_count);
}

fn unflagged(link: u32) -> u32 {
    return select(link & NODE_BITS, NONE, link == NONE);
}

@compute @workgroup_size({{ shape.threads }})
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
    // A new node in a chain has pinned the next one, which may have chosen it too.
    let repeat = arriving != NONE && arriving == (link_at(node, layer, 0u) & NODE_BITS);
    let twin = is_twin(held);
    held = select(held, NONE, twin);
    if is_guest(head) {
        let host = states[state_start(task_of(head)) + HOST];
        if host.x == 0u {
            held = select(held, states[state_start(task_of(head)) + TASK].x | PINNED, held == host.y);
            arriving = select(arriving, host.y & NODE_BITS, thread == 0u);
        } else if thread < host.x && arriving != NONE && is_guest(sorted[at + thread]) {
            arriving |= PINNED;
        }
    }
    workgroupBarrier();
    let mine = u32(held != NONE) + (u32(arriving != NONE) << ARRIVING) + (u32(twin) << TWINS) + (u32(repeat) << REPEATS);
    if mine != 0u {
        atomicAdd(&tally, mine);
    }
    let counts = workgroupUniformLoad(&tally);
    let holding = counts % 1024u;
    let arrivals = (counts >> ARRIVING) % 1024u;
    let width = list_width(layer) - (counts >> TWINS) % 2u;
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

    open_beam(0u, 0u, NONE);
    set_query(node);
    let pins = keep_pins(held, arriving);
    // The links that it holds get places of their own: a crowd of new nodes must not push out the long ones.
    offer(unflagged(arriving), CAPACITY - FAN, NONE);
    workgroupBarrier();
    for (var next = at + FAN; joins(next, head); next += FAN) {
        offer(source(next + thread, head), CAPACITY - FAN, NONE);
        workgroupBarrier();
    }
    offer(unflagged(held), CAPACITY, NONE);
    // A list left full would be pruned again for every new edge.
    let count = prune(pins, width - width / 8u, list_width(layer) * 3u / 4u);
    if thread < width {
        set_link(node, layer, thread, select(NONE, kept[thread], thread < count));
    }
}
