"""The WebGPU library, which all other files take from here."""

import wgpu as webgpu

__all__ = ["webgpu"]
