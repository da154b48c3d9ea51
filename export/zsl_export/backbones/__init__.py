"""Image-only encoders, which are exported through PyTorch."""
