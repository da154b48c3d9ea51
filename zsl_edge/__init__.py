"""Zero-shot image classification: name the classes, get a label or "unknown" for each image."""

from zsl_edge.classifier import Classifier
from zsl_runtime.core.errors import BundleError, DataError, DeviceError, LabelError, ZslError
from zsl_runtime.pipeline.rows import Candidate, Row
from zsl_runtime.pipeline.stats import CameraTally

__all__ = [
    "BundleError",
    "CameraTally",
    "Candidate",
    "Classifier",
    "DataError",
    "DeviceError",
    "LabelError",
    "Row",
    "ZslError",
]
