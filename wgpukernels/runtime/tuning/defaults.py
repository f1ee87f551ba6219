"""The tuning of a device that `tune` has not measured. Only NVIDIA's and the CPU's come from timings."""

from typing import Any

from ..backend.adapters import DeviceInfo
from .table import Tuning

# The thresholds that depend on how much arithmetic the device does in the time of one round trip to it.
_TREE_FIELDS = ("tree_pairs", "kept_tree_pairs", "tree_pairs_per_step")
ROUND_TRIP_FIELDS = ("expansion_terms", "rounding_terms", "int8_terms", "trial_terms", *_TREE_FIELDS)
_INTEGRATED_SLOWDOWN = 16

# Settings that keep kernels small, for a compiler whose time grows quickly with a kernel's size.
_ROLLED: dict[str, Any] = {"unrolled": False, "walk_unroll": 2, "wide_walks": 0, "stream_queries": 4}

# Each vendor's changes to the H100's settings, found by a word in the adapter's name. They mostly save
# registers. A thread of the tile loop holds its sums, two sets of operands and the next step's loads: about
# 120 registers for 8 x 8 pairs, 70 for 8 x 4 and 40 for 4 x 4. AMD's 256 registers hold any of these with no
# spills, so it needs no entry.
_VENDORS: dict[str, dict[str, Any]] = {
    # A thread has at most 128 registers, and past 52 fewer threads run at once. There are no int8 products.
    "apple": {"light_threads": (8, 16), "walk_unroll": 4, "wide_walk_unroll": 8},
    # A thread has 64 registers when 16 run together. Metal may then refuse a workgroup of 256.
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
        # WebGPU does not say whether int8 products are native, so guess from the back end.
        fields["int8_prefilter"] = info.backend == "Vulkan"
    else:
        fields |= {
            name: getattr(Tuning, name) // _INTEGRATED_SLOWDOWN
            for name in ("rounding_terms", "trial_terms", "wide_walks", *_TREE_FIELDS)
        }
    # A CPU is limited by arithmetic, so reading fewer bytes from an int8 copy would gain nothing.
    if info.kind == "CPU":
        fields["int8_copy_values"] = 1 << 62
        fields["matrix_units"] = fields["float_units"] = False  # its driver only imitates them
    if slow_compiler:
        fields |= _ROLLED
    return Tuning(**fields)
