"""Few-shot training: networks that learn, from episodes, to compare an image with examples of any class.

The command line reads these names on every start, so this module does not import PyTorch.
"""

from dataclasses import dataclass
from enum import Enum

RELATION, SIAMESE = "relation", "siamese"
EPISODIC_METHODS = (RELATION, SIAMESE)
CONV4 = "conv4"
DEFAULT_WAYS, DEFAULT_SHOTS = 20, 5
MOST_WAYS, MOST_SHOTS = 60, 20


class ImageKind(str, Enum):
    """What conv4 is given: 28 grey pixels a side, or 84 in colour."""

    DRAWINGS = "drawings"
    PHOTOS = "photos"


@dataclass(frozen=True)
class EpisodeOptions:
    """None is chosen from the data."""

    ways: int | None = None
    shots: int | None = None
    episodes: int | None = None
    images: ImageKind | None = None
