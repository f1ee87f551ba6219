"""Distances between sparse rows."""
