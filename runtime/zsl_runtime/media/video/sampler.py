"""Which frames of a video or camera are classified."""

import math

# Matroska rounds times to milliseconds, so a frame can seem to come just before its interval.
_ROUNDING_SECONDS = 0.0006


class Sampler:
    """Picks the first frame of each interval of 1 / `fps` seconds, or every frame if `fps` is 0."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._taken: float | None = None

    def interval(self, time: float) -> float:
        """Equal for the times that share an interval."""
        return math.floor((time + _ROUNDING_SECONDS) * self._fps) if self._fps else time

    def takes(self, time: float) -> bool:
        previous, self._taken = self._taken, self.interval(time)
        return not self._fps or previous != self._taken
