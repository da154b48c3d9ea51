"""`zsl-edge serve`: one encoder behind HTTP. Its libraries are the extra `serve`."""
