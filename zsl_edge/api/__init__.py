"""The Python API: `Classifier`, `Encoder`, and the choice of the bundle that they run."""
