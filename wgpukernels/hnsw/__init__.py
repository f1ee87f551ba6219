"""HNSW graphs: their layout, their search and their import."""
