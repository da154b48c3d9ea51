"""The packets that have arrived and are not decoded yet. A decoder that falls behind skips to a key frame."""

import threading
from collections import deque

import av
from av.video.frame import PictureType

from zsl_runtime.media.video.ffmpeg import Packet

_MOST_SECONDS = 1.0


class KeyFrames:
    """Whether a stream's key frames come out of the decoder at once, and owe nothing to earlier frames.

    Not so with B-frames, or with a gradual refresh, of which only the first key frame is whole.
    """

    def __init__(self) -> None:
        self._count, self._are_whole = 0, True

    @property
    def stand_alone(self) -> bool:
        return self._are_whole and self._count > 1

    def note(self, packet: Packet, frame: av.VideoFrame) -> None:
        """`frame` came out as `packet` went in."""
        if packet.is_keyframe:
            self._are_whole &= frame.pict_type == PictureType.I and frame.pts == packet.pts
            self._count += 1


class Backlog:
    def __init__(self) -> None:
        self.closed = threading.Event()
        self._packets: deque[tuple[Packet, float, float]] = deque()  # when each arrived, and was queued
        self._held: list[tuple[Packet, float]] = []
        self._changed = threading.Condition()
        self._in_step = self._is_interrupted = False

    @property
    def is_empty(self) -> bool:
        return not self._packets

    def put(self, packet: Packet, arrived: float, can_skip: bool = False) -> None:
        """With `can_skip` it is decoded only if a later packet turns out to need it."""
        with self._changed:
            if packet.is_keyframe or (self._packets and arrived - self._packets[0][2] > _MOST_SECONDS):
                self._packets.clear()
                self._held.clear()
                self._in_step = packet.is_keyframe
            if self._in_step:
                self._held.append((packet, arrived))
            if self._held and not can_skip:
                self._packets += [(*held, arrived) for held in self._held]
                self._held.clear()
                self._changed.notify()

    def get(self, timeout: float) -> tuple[Packet, float] | None:
        """The oldest packet and when it arrived. None after `timeout`, or if interrupted or closed."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._packets or self._is_interrupted or self.closed.is_set(), timeout
            )
            self._is_interrupted = False
            return self._packets.popleft()[:2] if self._packets else None

    def interrupt(self) -> None:
        with self._changed:
            self._is_interrupted = True
            self._changed.notify()

    def close(self) -> None:
        self.closed.set()
        self.interrupt()
