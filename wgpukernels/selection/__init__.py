"""Choosing the best, or the good enough, from scores on the device."""
