"""Optional adapters to other libraries. They use only the public names of wgpukernels."""
