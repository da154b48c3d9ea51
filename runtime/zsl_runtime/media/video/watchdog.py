"""How long a camera may be silent before that is an outage."""

import time

from zsl_runtime.core.errors import VideoError

CONNECT_SECONDS = 10.0
STALL_SECONDS = 5.0
LONG_STALL_SECONDS = 30.0  # between HLS segments or a slow camera's frames, and until a key frame comes
_PACKETS_TO_LEARN_PACE, _MISSED_FRAMES = 5, 3


class Watchdog:
    """With `may_be_slow`, it goes by the camera's pace: some send a frame every ten seconds."""

    def __init__(self, may_be_slow: bool) -> None:
        self._learns_pace = may_be_slow
        self._heard, self._packets, self._longest_gap = time.monotonic(), 0, 0.0
        # FFmpeg has not opened a stream until it has read a frame or two.
        self._patience = LONG_STALL_SECONDS if may_be_slow else CONNECT_SECONDS
        self._longest_patience = LONG_STALL_SECONDS if may_be_slow else STALL_SECONDS
        self.check_seconds, self.reply_seconds = STALL_SECONDS / 10, STALL_SECONDS
        # Later than ours, so that what FFmpeg flushes as it gives up is not taken for a new frame.
        self.ffmpeg_timeouts = (self._patience + 2, self._longest_patience + 2)

    def start(self, in_segments: bool) -> None:
        """The stream is open."""
        self._heard, self._patience = time.monotonic(), self._longest_patience
        self._learns_pace &= not in_segments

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
            raise VideoError(f"no video for {self._patience:.0f} seconds")
        if self._heard - last_frame > CONNECT_SECONDS + LONG_STALL_SECONDS:
            raise VideoError("its video cannot be decoded")
