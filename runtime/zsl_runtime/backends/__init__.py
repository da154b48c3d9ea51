"""Runs a graph or a search on a device."""
