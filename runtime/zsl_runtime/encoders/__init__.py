"""Pixels or text to vectors, through the cache."""
