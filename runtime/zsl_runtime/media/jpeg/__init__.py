"""Large JPEGs, decoded at no more than the size that the encoder needs. See docs/design/encoder.md."""
