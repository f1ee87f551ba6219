"""Maps of rows in a few dimensions: `umap`."""
