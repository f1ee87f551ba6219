// Lists the rows in a set of bits, in order, with their ids. A thread takes one bit, with no workgroup memory.

// `params.words` words of bits, and then for each the number of bits that are set before it.
var<storage, read> table: array<u32>;
{% if has_ids %}
var<storage, read> ids: array<vec2u>;
{% endif %}
var<storage, read_write> picks: array<u32>;
var<storage, read_write> picked_ids: array<vec2u>;

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = group_number(id) * THREADS + thread;
    let word = place / 32u;
    let bit = 1u << (place % 32u);
    if word >= params.words || (table[word] & bit) == 0u {
        return;
    }
    let rank = table[params.words + word] + countOneBits(table[word] & (bit - 1u));
    let row = params.first_row + place;
    picks[params.first_pick + rank] = row - params.page_row;
    picked_ids[rank] = {{ "ids[params.id_offset + row]" if has_ids else "vec2u(row, 0u)" }};
}
