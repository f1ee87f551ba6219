"""Device memory: buffers, pages, transfers and the cache."""
