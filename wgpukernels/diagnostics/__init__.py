"""The commands of `python -m wgpukernels`."""
