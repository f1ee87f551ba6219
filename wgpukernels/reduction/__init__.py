"""Arrays reduced to one number, or along an axis."""
