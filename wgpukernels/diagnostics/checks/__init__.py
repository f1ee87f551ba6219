"""What `selftest` runs. Each module has `checks`."""
