"""What a classifier has done that its rows do not show."""

from dataclasses import dataclass, field

from zsl_runtime.encoders.stats import EmbeddingStats
from zsl_runtime.media.items import CameraTally


@dataclass
class Stats(EmbeddingStats):
    images: int = 0
    cameras: dict[str, CameraTally] = field(default_factory=dict)
