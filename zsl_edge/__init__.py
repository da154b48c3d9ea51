"""Zero-shot image classification: name the classes, get a label or "unknown" for each image."""

from zsl_edge.classifier import Classifier
from zsl_runtime.errors import BundleError, DataError, LabelError, ZslError
from zsl_runtime.rows import Candidate, Row

__all__ = ["BundleError", "Candidate", "Classifier", "DataError", "LabelError", "Row", "ZslError"]
