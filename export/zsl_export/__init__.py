"""Weights -> ONNX -> precision -> bundle, without PyTorch."""

import os

# The hub client reads this once, as it loads.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
