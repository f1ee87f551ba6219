"""The device, its memory and its kernels: the only code that imports wgpu."""
