"""Large JPEGs, decoded at no more than the size that the encoder needs. docs/fast.md has the figures."""
