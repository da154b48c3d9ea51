"""What a classifier has done that its rows do not show."""

from dataclasses import dataclass, field


@dataclass
class CameraTally:
    classified: int = 0
    dropped: int = 0  # frames that `fps` asked for, but that newer ones replaced
    reconnections: int = 0


@dataclass
class Tally:
    images: int = 0
    cameras: dict[str, CameraTally] = field(default_factory=dict)
