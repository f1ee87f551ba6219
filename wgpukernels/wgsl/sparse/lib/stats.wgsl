// What prepare.wgsl finds of a sparse row.
struct Stats {
    size: f32,
    count: u32,  // of its entries
    flags: u32,
}
