"""What indexes share, and `FlatIndex`."""
