// Moves rows to empty clusters, whose centres become those rows. A workgroup takes one move, with no workgroup memory.
{% import "clustering/lib/centres.wgsl" as centres %}
{{ centres.declare_rows(reading) }}
{{ centres.declare_copy(reading, "centres") }}
var<storage, read> moves: array<vec2u>;  // (cluster, row among all)
var<storage, read_write> entries: array<vec2u>;

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    if group_number(id) >= params.groups {
        return;
    }
    let cluster = moves[group_number(id)].x;
    let row = moves[group_number(id)].y - params.first_row;
    if row < params.rows {
        copy_row(row, cluster, thread, {{ threads }}u);
        if thread == 0u {
            entries[row].x = cluster;
        }
    }
}
