"""Measuring a bundle on labelled data. Needs no PyTorch."""
