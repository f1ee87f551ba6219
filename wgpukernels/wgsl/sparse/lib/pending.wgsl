// In place of a distance that merge_pairs.wgsl must redo. It is a NaN that `finish` is not allowed to give.
const PENDING = 0x7fc0f00du;
