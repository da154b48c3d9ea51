"""Bytes by key, in the user's cache folder."""
