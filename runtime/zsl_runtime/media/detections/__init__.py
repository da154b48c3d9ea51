"""`--boxes`: what a detector found, read from its file and matched to photos."""
