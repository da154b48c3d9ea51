"""The command line: a thin layer over `Classifier` and the exporter."""
