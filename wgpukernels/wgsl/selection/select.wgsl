// The `params.k` first entries of each segment of each list, in order.
//
// A workgroup takes one segment, and holds up to {{ capacity }} entries in workgroup memory ({{ capacity * (12 if wide else 8) / 1024 }} KiB). It adds
// those that precede the k-th so far. Only when there is no room does it sort, drop all but k and tighten
// that limit, so most of a long segment costs one comparison a value.
{% import "lib/loops.wgsl" as loops %}
{% include "lib/float.wgsl" %}
{% include "lib/entries.wgsl" %}
{% include "selection/lib/wide_entry.wgsl" if wide else "selection/lib/entry.wgsl" %}
var<storage, read> source: array<{{ "u32" if scores else "Entry" }}>;
var<storage, read_write> output: array<Entry>;

const THREADS = {{ threads }}u;
const CAPACITY = {{ capacity }}u;
const STEP = {{ threads * loads }}u;

var<workgroup> held: array<Entry, CAPACITY>;
var<workgroup> claimed: atomic<u32>;  // places in `held`; past CAPACITY, some entries are waiting for room

{% if scores and wide %}
{% include "lib/wide_keys.wgsl" %}
{% endif %}
fn entry_at(list_start: u32, position: u32) -> Entry {
{% if scores and wide %}
    let at = (list_start + position) * params.value_words;
    let key = wide_ranking(wide_value(source[at], source[at + params.value_words - 1u]), params.flip, params.nan_key);
    return Entry(key.x, key.y, params.first_index + position);
{% elif scores %}
    let key = ranking(source[list_start + position], params.flip, params.nan_key);
    return Entry(key, params.first_index + position);
{% else %}
    return source[list_start + position];
{% endif %}
}

// A bitonic sort of the first `size` entries, a power of two.
fn sort_held(size: u32, thread: u32) {
    for (var run = 2u; run <= size; run *= 2u) {
        for (var gap = run / 2u; gap > 0u; gap /= 2u) {
{% for first in range(0, capacity // 2, threads) %}
            if thread + {{ first }}u < size / 2u {
                let pair = thread + {{ first }}u;
                let low = (2u * pair - (pair & (gap - 1u))) % CAPACITY;
                let high = (low + gap) % CAPACITY;
                let a = held[low];
                let b = held[high];
                if is_before(b, a) == ((low & run) == 0u) {
                    held[low] = b;
                    held[high] = a;
                }
            }
{% endfor %}
            workgroupBarrier();
        }
    }
}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.groups {
        return;
    }
    let list = group / params.segments;
    let segment = group % params.segments;
    let list_start = params.offset + list * params.length;
    let begin = segment * params.segment;
    let end = min(begin + params.segment, params.length);
    if thread == 0u {
        atomicStore(&claimed, 0u);
    }
    workgroupBarrier();

{% if wide %}
    let floor = Entry(params.floor_high_key, params.floor_key, params.floor_index);
    var limit = NO_ENTRY;
{% else %}
    let floor = Entry(params.floor_key, params.floor_index);
    var limit = Entry(params.ceiling_key, NONE);
{% endif %}
    for (var step = 0u; step < params.steps; step++) {
        // Steps come in scattered order. In order, sorted input would replace the held entries at every step.
        let first = begin + step * params.hop % params.steps * STEP + thread;
        var pending = 0u;
        let last_key = {{ "limit.x" if wide else "select(limit.x, params.ceiling_key, limit.x == params.largest_key)" }};
{% call loops.repeat("load", loads, unrolled) %}
        pending |= select(0u, 1u << load, entry_at(list_start, min(first + load * THREADS, end - 1u)).x <= last_key);
{% endcall %}
        pending &= (1u << min((end - min(first, end) + THREADS - 1u) / THREADS, {{ loads }}u)) - 1u;
        loop {
            while pending != 0u {
                var entry = entry_at(list_start, first + firstTrailingBit(pending) * THREADS);
                entry.x = min(entry.x, params.largest_key);
                if is_before(entry, limit) && !is_before(entry, floor) {
                    let slot = atomicAdd(&claimed, 1u);
                    if slot >= CAPACITY {
                        break;
                    }
                    held[slot] = entry;
                }
                pending &= pending - 1u;
            }
            if workgroupUniformLoad(&claimed) <= CAPACITY {
                break;
            }
            if thread == 0u {
                atomicStore(&claimed, params.k);
            }
            sort_held(CAPACITY, thread);
            limit = held[params.k - 1u];
        }
    }

    let count = workgroupUniformLoad(&claimed);
    let size = 2u << firstLeadingBit(max(count, 2u) - 1u);
    for (var slot = count + thread; slot < size; slot += THREADS) {
        held[slot] = NO_ENTRY;
    }
    workgroupBarrier();
    sort_held(size, thread);
    let output_start = list * params.output_length + segment * params.k;
    for (var slot = thread; slot < min(params.k, end - begin); slot += THREADS) {
        var entry = NO_ENTRY;
        if slot < count {
            entry = held[slot];
        }
        output[output_start + slot] = entry;
    }
}
