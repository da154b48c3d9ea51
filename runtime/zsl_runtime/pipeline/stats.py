"""What a classifier has done that its rows do not show."""

from dataclasses import dataclass, field

from zsl_runtime.encoders.stats import EmbeddingStats
from zsl_runtime.media.video.tally import CameraTally


@dataclass
class Stats(EmbeddingStats):
    images: int = 0
    cameras: dict[str, CameraTally] = field(default_factory=dict)
