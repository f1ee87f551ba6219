// Scores the rows of the groups that a prefilter ranked first for each query, by the streaming loop, and writes
// them as entries. The last ranked group is not read: one entry in its place stands for every row left out.
//
// A workgroup takes {{ shape.slots }} rows and {{ shape.queries }} queries, with up to 13 KiB of workgroup memory.
{% import "tiles/lib/stream.wgsl" as stream %}
var<storage, read> ranked: array<vec2u>;
var<storage, read_write> entries: array<vec2u>;

fn ranked_group(rank: u32) -> vec2u {
    return ranked[first_query * params.ranked + min(rank, params.ranked - 1u)];
}

// The groups of one tile interleave, so a group's rows are `params.across` apart.
fn row_at(slot: u32) -> u32 {
    let candidate = first_slot + slot;
    let group = ranked_group(candidate / params.group_rows).y;
    let tile = group / params.across * params.across * params.group_rows;
    return tile + group % params.across + candidate % params.group_rows * params.across;
}

// No row left out is nearer than the last group's bound. A prefilter that gives true distances needs no such
// entry, unless suspect groups have used up the spare ranks.
fn left_out() -> vec2u {
    if params.bounded == 0u && ranked_group(params.spare).x != SUSPECT_KEY {
        return EMPTY;
    }
    return vec2u(max(ranked_group(NONE).x, 1u) - 1u, LEFT_OUT);
}

fn emit(query: u32, slot: u32, distance: f32, stats: u32) {
    let row = row_at(slot);
    let candidate = first_slot + slot;
    let last = (params.ranked - 1u) * params.group_rows;
    let key = select(key_of(bitcast<u32>(distance)), SUSPECT_KEY, (stats & NOT_FINITE) != 0u);
    if candidate < last {
        entries[query * (last + 1u) + candidate] = select(EMPTY, vec2u(key, params.first_index + row), row < params.rows);
    } else if candidate == last {
        entries[query * (last + 1u) + candidate] = left_out();
    }
}

{{ stream.entry_point(formula, format, shape) }}
