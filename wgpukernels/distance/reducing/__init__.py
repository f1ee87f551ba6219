"""Reducing each row's distances from all the columns, or from each group of them, with no matrix."""
