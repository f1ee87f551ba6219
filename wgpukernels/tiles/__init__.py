"""The all-pairs loops: packing operands, tiling and streaming."""
