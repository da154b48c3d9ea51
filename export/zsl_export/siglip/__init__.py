"""SigLIP's weights to ONNX graphs, without PyTorch."""
