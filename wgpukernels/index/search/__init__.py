"""Searching an index. Start at `plan.py`, which says how any `search` runs."""
