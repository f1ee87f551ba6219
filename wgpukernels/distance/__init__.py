"""Distance matrices and scores."""
