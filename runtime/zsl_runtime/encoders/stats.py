"""What a run has done that its rows do not show."""

from dataclasses import dataclass, field

from zsl_runtime.media.items import CameraTally


@dataclass
class Stats:
    images: int = 0
    cached: int = 0
    encoded: int = 0
    reused: int = 0
    drafts: int = 0
    ran_twice: int = 0
    cameras: dict[str, CameraTally] = field(default_factory=dict)
    loading_seconds: float = 0.0
    # How much of the run its threads have spent on each stage. They spend most of it at the slower one.
    decoding_seconds: float = 0.0
    model_seconds: float = 0.0

    @property
    def bottleneck(self) -> str | None:
        if not self.encoded:
            return None
        return "decoding" if self.decoding_seconds > self.model_seconds else "model"
