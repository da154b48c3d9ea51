"""Chooses settings and calibrates scores on held-out images and classes."""
