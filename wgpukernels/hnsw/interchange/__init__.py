"""Graphs from and for Faiss and hnswlib."""
