// Offers a task the nodes of its layer that come before it in the batch, which no walk could reach. It then
// has the candidates that it would have had, were nodes inserted one at a time.
//
// A workgroup takes one task, with its beam ({{ shape.capacity * 8 }} bytes) in workgroup memory. `minima`, from a prefilter,
// rules out most groups of {{ group_rows }} candidates.
{% import "lib/loops.wgsl" as loops %}
{% import "hnsw/lib/records.wgsl" as vectors %}
{% import "hnsw/lib/distance.wgsl" as distances %}
{% import "hnsw/lib/beam.wgsl" as beams %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "hnsw/lib/state.wgsl" %}
{{ vectors.declare(records) }}
{{ distances.declare(formula, records, shape, query_is_node=true) }}
{{ beams.declare(shape) }}
var<storage, read> minima: array<u32>;
var<storage, read_write> states: array<vec2u>;

// Which candidates a group has: see `Grouping` in tiles/grouping.py.
const GROUP_ROWS = {{ group_rows }}u;
const SPACING = {{ spacing }}u;
const SPAN = GROUP_ROWS * SPACING;

var<workgroup> most_pending: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    thread = index;
    let task = params.first + group_number(id);
    open_beam(task, params.beam, NONE);
    if thread == 0u {
        atomicStore(&most_pending, 0u);
    }
    let mine = states[state_start(task) + TASK];
    let first_candidate = broadcast(mine.y, thread);
    set_query(mine.x);

    // Each thread keeps to groups of its own, so timing cannot change what is offered.
    let end = (task + SPAN - 1u) / SPAN * SPACING;
    for (var first = first_candidate / SPAN * SPACING; first < end; first += 32u * FAN) {
        let farthest = beam[params.beam - 1u].x;
        var pending = 0u;
{% call loops.repeat("bit", 32, shape.unrolled) %}
        if thread < FAN && first + bit * FAN + thread < end {
            let least = minima[group_number(id) * params.minima_stride + first + bit * FAN + thread];
            pending |= u32(ranking(least, 0u, 0u) <= farthest) << bit;
        }
{% endcall %}
        atomicMax(&most_pending, countOneBits(pending));
        let steps = workgroupUniformLoad(&most_pending) * GROUP_ROWS;
        if thread == 0u {
            atomicStore(&most_pending, 0u);
        }
        workgroupBarrier();

        for (var step = 0u; step < steps; step++) {
            let group = first + firstTrailingBit(pending) * FAN + thread;
            let candidate = group / SPACING * SPAN + group % SPACING + step % GROUP_ROWS * SPACING;
            var node = NONE;
            if pending != 0u && candidate >= first_candidate && candidate < task {
                node = states[state_start(candidate) + TASK].x;
            }
            offer(node, params.beam, NONE);
            workgroupBarrier();
            if step % GROUP_ROWS == GROUP_ROWS - 1u {
                pending &= pending - 1u;
            }
        }
    }

    for (var place = thread; place < params.beam; place += THREADS) {
        states[state_start(task) + HEADER + place] = beam[place];
    }
}
