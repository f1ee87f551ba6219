"""Whole arrays reduced to one number."""
