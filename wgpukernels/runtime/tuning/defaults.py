"""The tuning of a device that `tune` has not measured. Only NVIDIA's and the CPU's come from timings."""

from typing import Any

from ..backend.adapters import DeviceInfo
from .table import Tuning

# Crossovers that weigh arithmetic against a round trip.
_TREE_FIELDS = ("tree_pairs", "kept_tree_pairs", "tree_pairs_per_step")
ROUND_TRIP_FIELDS = ("expansion_terms", "rounding_terms", "int8_terms", "trial_terms", *_TREE_FIELDS)
_INTEGRATED_SLOWDOWN = 16

# For a compiler whose time grows quickly with a kernel's size.
_ROLLED: dict[str, Any] = {"unrolled": False, "walk_unroll": 2, "wide_walks": 0, "stream_queries": 4}

# By a word of the adapter's name. A thread of the tile loop holds its sums, two sets of operands and the next
# step's loads: about 120 registers for 8 x 8 pairs, 70 for 8 x 4 and 40 for 4 x 4. AMD's 256 hold any
# of these with no spills, so it keeps the H100's.
_VENDORS: dict[str, dict[str, Any]] = {
    # At most 128 registers, and fewer threads run at once past 52. It has no int8 products.
    "apple": {"light_threads": (8, 16), "walk_unroll": 4, "wide_walk_unroll": 8},
    # 64 registers when 16 threads run together. Metal may then refuse a workgroup of 256.
    "intel": {
        "tile_height": 32,
        "tile_width": 32,
        "heavy_threads": (8, 8),
        "stream_queries": 4,
        "walk_unroll": 4,
        "wide_walk_threads": 128,
        "wide_walk_unroll": 4,
    },
}


def default_tuning(info: DeviceInfo, *, slow_compiler: bool) -> Tuning:
    words = info.name.lower()
    fields = dict(next((each for vendor, each in _VENDORS.items() if vendor in words), {}))
    fields["nests_stages"] = info.backend == "Metal"
    if info.kind == "DiscreteGPU":
        # WebGPU does not say whether int8 products are native.
        fields["int8_prefilter"] = info.backend == "Vulkan"
    else:
        fields |= {
            name: getattr(Tuning, name) // _INTEGRATED_SLOWDOWN
            for name in ("rounding_terms", "trial_terms", "wide_walks", *_TREE_FIELDS)
        }
    if info.kind == "CPU":  # it is bound by arithmetic, so reading fewer bytes gains nothing
        fields["int8_copy_values"] = 1 << 62
    if slow_compiler:
        fields |= _ROLLED
    return Tuning(**fields)
