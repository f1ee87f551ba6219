// A cluster's sums are a quad for every four features, and then a tally. That has three floats (weight, weighted
// square distance, and a count) and a hash of the rows' numbers, which is summed as an integer. The count is of the
// centres scored, or for sparse rows of the rows that have weight.

fn added(a: vec4u, b: vec4u, quad: u32) -> vec4u {
    let sums = bitcast<vec4u>(bitcast<vec4f>(a) + bitcast<vec4f>(b));
    return vec4u(sums.xyz, select(sums.w, a.w + b.w, quad == params.quads));
}
