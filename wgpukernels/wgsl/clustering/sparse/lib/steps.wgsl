// A centre's step, from the sums of column_sums.wgsl. Where all of a cluster's rows have a column, it is their mean
// difference from the centre. Elsewhere the cluster is as wide as its values, so their plain mean serves, and is
// exactly 0 if no row has one.
var<storage, read> column_totals: array<f32>;

const DIFFERENCES = 0u;
const VALUES = 1u;
const COUNT = 2u;

fn column_total(centre: u32, feature: u32, kind: u32) -> f32 {
    return column_totals[((feature * params.centre_quads + centre / 4u) * 3u + kind) * 4u + centre % 4u];
}

fn is_in_every_row(centre: u32, feature: u32) -> bool {
    return column_total(centre, feature, COUNT) == from_bits(totals[4u * centre + 2u]);
}

// Still times `params.scale`.
fn step_of(centre: u32, feature: u32) -> f32 {
    let weight = from_bits(totals[4u * centre]);
    let sum = column_total(centre, feature, select(VALUES, DIFFERENCES, is_in_every_row(centre, feature)));
    return select(0.0, sum / weight, is_normal(weight));
}
