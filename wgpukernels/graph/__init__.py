"""Graphs over the rows of an array: each row's neighbours, and connected components."""
