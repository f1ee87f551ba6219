"""Linking rows into a graph."""
