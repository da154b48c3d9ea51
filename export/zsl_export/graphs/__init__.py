"""Writes and converts ONNX graphs, whatever model they hold."""
