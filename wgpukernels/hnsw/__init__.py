"""HNSW graphs: their layout and their search."""
