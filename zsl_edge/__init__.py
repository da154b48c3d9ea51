"""Zero-shot image classification: name the classes, get a label or "unknown" for each image."""

from zsl_edge.api.classifier import Classifier
from zsl_edge.api.encoder import Embedding, Encoder
from zsl_runtime.core.errors import BundleError, DataError, DeviceError, LabelError, ZslError
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.items import CameraTally
from zsl_runtime.pipeline.rows import Candidate, Row, Tag
from zsl_runtime.pipeline.snapshot_folder import Snapshots

__all__ = [
    "BundleError",
    "CameraTally",
    "Candidate",
    "Classifier",
    "DataError",
    "Detections",
    "DeviceError",
    "Embedding",
    "Encoder",
    "LabelError",
    "Row",
    "Snapshots",
    "Tag",
    "ZslError",
]
