"""What depends on the WebGPU library: adapters, compilers, native calls and shutting down."""
