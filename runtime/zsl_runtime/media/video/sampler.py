"""Which frames of a video or camera are classified."""

import math

# Matroska rounds times to milliseconds, so a frame can seem to come just before its interval.
_ROUNDING_SECONDS = 0.0006
_LEEWAY = 0.1  # of an interval: how far a camera's key frame may be off its beat
_JITTER_SECONDS = 0.02  # so that a camera that sends `fps` frames a second loses none
_MOST_UNDECODED_SECONDS = 10  # the watchdog must see frames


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


class LiveSampler:
    """Picks a camera's packets as they arrive, `fps` a second, and says which need not be decoded.

    Decoding costs more than all else on a still scene. A frame needs those back to the key frame, so where
    key frames come a whole number of intervals apart, the intervals start with them.
    """

    def __init__(self, fps: float) -> None:
        self._seconds = 1 / fps if fps else 0
        self._due: float | None = None
        self._last_key = self._last_needed = -math.inf
        self._key_seconds = math.inf  # between the last two
        self._leeway = 0.0  # if the key frames keep the beat

    def takes(self, arrived: float, is_key: bool) -> bool:
        if not self._seconds:
            return True
        due = arrived if self._due is None else self._due
        if is_key:
            self._key_seconds, self._last_key = arrived - self._last_key, arrived
            intervals = self._key_seconds / self._seconds
            keeps_beat = 0.5 < intervals < math.inf and abs(intervals - round(intervals)) < _LEEWAY
            self._leeway = _LEEWAY * self._seconds * keeps_beat
            if keeps_beat:
                self._due = arrived + self._seconds
                return due - arrived < self._seconds / 2
        late = arrived - due + min(_JITTER_SECONDS, self._seconds / 2)
        awaits_key = not is_key and abs(self._last_key + self._key_seconds - due) <= self._leeway
        if late < 0 or (awaits_key and arrived < due + self._leeway):
            return False
        self._due = due + self._seconds * (1 + late // self._seconds)
        return True

    def can_skip(self, arrived: float, is_wanted: bool) -> bool:
        """Whether the latest packet need not be decoded, as a key frame is due before the next sample."""
        is_spare = self._due is not None and self._last_key + self._key_seconds <= self._due + self._leeway
        if is_spare and not is_wanted and arrived - self._last_needed < _MOST_UNDECODED_SECONDS:
            return True
        self._last_needed = arrived
        return False
