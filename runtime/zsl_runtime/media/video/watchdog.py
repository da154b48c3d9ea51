"""How long a camera may be silent, or frozen, before that is an outage."""

import math
import time
import zlib

import av

from zsl_runtime.core.errors import VideoError

CONNECT_SECONDS = 10.0
STALL_SECONDS = 5.0
# Between HLS segments or a slow camera's frames, until a key frame comes, and for all of a photo.
LONG_STALL_SECONDS = 30.0
FROZEN_SECONDS = 300.0
_COMPARE_SECONDS = 1.0  # after a change, so that a live picture costs next to nothing
_PACKETS_TO_LEARN_PACE, _MISSED_FRAMES = 5, 3


class Watchdog:
    """With `may_be_slow`, it goes by the camera's pace: some send a frame every ten seconds."""

    def __init__(self, may_be_slow: bool) -> None:
        self._learns_pace = may_be_slow
        self._heard, self._packets, self._longest_gap = time.monotonic(), 0, 0.0
        # FFmpeg has not opened a stream until it has read a frame or two.
        self._patience = LONG_STALL_SECONDS if may_be_slow else CONNECT_SECONDS
        self._longest_patience = LONG_STALL_SECONDS if may_be_slow else STALL_SECONDS
        self._awaited = "whole picture" if may_be_slow else "video"
        self.check_seconds = STALL_SECONDS / 10
        # Later than ours, so that what FFmpeg flushes as it gives up is not taken for a new frame.
        self.ffmpeg_timeouts = (self._patience + 2, self._longest_patience + 2)

    def start(self, in_segments: bool) -> None:
        """The stream is open."""
        self._heard, self._patience = time.monotonic(), self._longest_patience
        self._learns_pace &= not in_segments
        self._awaited = "video"

    def await_photo(self, asked: float) -> None:
        """Notes that a photo is asked for at this time. Bytes that trickle in do not extend its deadline."""
        self._heard = asked

    def feed(self) -> float:
        """A packet has arrived. Returns the time."""
        now = time.monotonic()
        self._longest_gap = max(self._longest_gap, now - self._heard)
        self._heard, self._packets = now, self._packets + 1
        if self._learns_pace and self._packets >= _PACKETS_TO_LEARN_PACE:
            self._patience = min(max(STALL_SECONDS, _MISSED_FRAMES * self._longest_gap), LONG_STALL_SECONDS)
        return now

    def check(self, last_frame: float) -> None:
        """Raises `VideoError` at an outage. `last_frame` is when the last that could be decoded arrived."""
        if time.monotonic() - self._heard > self._patience:
            raise VideoError(f"no {self._awaited} for {self._patience:.0f} seconds")
        if self._heard - last_frame > CONNECT_SECONDS + LONG_STALL_SECONDS:
            raise VideoError("its video cannot be decoded")


class FreezeCheck:
    """A live sensor's noise changes some pixel, however still the scene. Outlives connections."""

    def __init__(self) -> None:
        self._checksum: int | None = None
        self._changed = -math.inf

    def check(self, frame: av.VideoFrame | bytes, arrived: float) -> None:
        """Raises `VideoError` if every frame has been the same for too long."""
        if arrived - self._changed < _COMPARE_SECONDS:
            return
        checksum = zlib.crc32(frame if isinstance(frame, bytes) else b"".join(frame.planes))
        if checksum != self._checksum:
            self._checksum, self._changed = checksum, arrived
        elif arrived - self._changed > FROZEN_SECONDS:
            raise VideoError(f"it is frozen: no pixel has changed for {FROZEN_SECONDS / 60:g} minutes")
