// Scores the rows of the groups that a prefilter ranked first for each query, by the streaming loop, and writes
// them as entries. The last ranked group is not read: one entry in its place stands for every row left out.
//
// A workgroup takes {{ shape.slots }} rows and {{ shape.queries }} queries, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
{% import "neighbors/lib/groups.wgsl" as groups %}
{{ groups.declare_mask(masked) }}
var<storage, read> ranked: array<vec2u>;
var<storage, read_write> entries: array<vec2u>;

// EMPTY if there are too few groups, or too few within a radius.
fn ranked_group(rank: u32) -> vec2u {
    return select(EMPTY, ranked[first_query * params.listed + min(rank, params.listed - 1u)], rank < params.listed);
}

// The row that a slot scores. `Grouping` in tiles/grouping.py says which rows a group has.
fn row_at(slot: u32) -> u32 {
    let candidate = first_slot + slot;
    let group = ranked_group(candidate / params.group_rows).y;
    let span_start = group / params.spacing * params.spacing * params.group_rows;
    return select(span_start + group % params.spacing + candidate % params.group_rows * params.spacing, NONE, group == NONE);
}

// No row left out is nearer than the last group's bound. A prefilter that gives true distances needs no such
// entry, unless suspect groups have used up the spare ranks.
fn left_out() -> vec2u {
    let last = ranked_group(params.ranked - 1u);
    if last.y == NONE || (params.bounded == 0u && ranked_group(params.spare).x != SUSPECT_KEY) {
        return EMPTY;
    }
    return vec2u(max(last.x, 1u) - 1u, LEFT_OUT);
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    let row = row_at(slot);
    let candidate = first_slot + slot;
    let last = (params.ranked - 1u) * params.group_rows;
    let key = select(key_of(bitcast<u32>(distance)), SUSPECT_KEY, (stats & NOT_FINITE) != 0u);
    if candidate < last {
        let counts = row < params.rows{{ " && is_eligible(row)" if masked }};
        entries[query * (last + 1u) + candidate] = select(EMPTY, vec2u(key, params.first_index + row), counts);
    } else if candidate == last {
        entries[query * (last + 1u) + candidate] = left_out();
    }
}

// Within a radius, most queries have far fewer groups than there is room for.
fn skips(query: u32, first: u32, thread: u32) -> bool {
    let rank = first / params.group_rows;
    let is_past = rank >= params.listed || ranked[query * params.listed + rank].y == NONE;
    let length = (params.ranked - 1u) * params.group_rows + 1u;
    for (var candidate = first + thread; is_past && candidate < min(first + SLOTS, length); candidate += THREADS) {
        entries[query * length + candidate] = EMPTY;
    }
    return is_past;
}

{{ stream.entry_point(formula, format, shape, may_skip=true) }}
