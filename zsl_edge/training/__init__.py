"""Training zero-shot heads in PyTorch."""
