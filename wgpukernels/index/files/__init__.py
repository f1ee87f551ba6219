"""Saving and loading an index."""
