"""SciPy's `cdist`, `pdist` and `squareform`."""
