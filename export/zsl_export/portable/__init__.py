"""One ONNX graph from pixels to the label, for programs that do not have zsl-edge."""
