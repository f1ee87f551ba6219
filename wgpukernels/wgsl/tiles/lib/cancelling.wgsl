// When |a|² + |b|² - 2a.b cannot stand for |a - b|². `tiles/expansion.py` derives `params.least_share`.

const SMALLEST_SQUARE = 0x1p-76f;
const LARGEST_SQUARE = 0x1p100f;
// Sums of integers are exact up to here.
const EXACT = 0x1p24f;

// `abs` keeps a fast-math compiler from adding the norms to the product in turn, which is not symmetric.
fn both_norms(first: u32, second: u32) -> f32 {
    return abs(from_bits(first) + from_bits(second));
}

// Whether `square` is too small beside `norms` to be within the error bound. If so, any smaller square or larger
// norms cancel too, so one test can clear many pairs.
fn cancels(square: f32, norms: f32) -> bool {
    let floor = select(SMALLEST_SQUARE, 1.01 * EXACT, norms >= EXACT);
    return (magnitude(norms) >= magnitude(LARGEST_SQUARE)) | (square < max(params.least_share * norms, floor));
}

