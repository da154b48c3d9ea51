"""Bundle + sources -> rows."""

import os

# ONNX Runtime reports usage by default, and reads this switch once, as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
