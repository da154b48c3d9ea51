"""Users' label files and tables."""
