"""The packets that have arrived and are not decoded yet. A decoder that falls behind skips to a key frame."""

import threading
from collections import deque

from zsl_runtime.media.video.tracks import Packet

_MOST_SECONDS = 1.0


class Backlog:
    def __init__(self) -> None:
        self.closed = threading.Event()
        self._packets: deque[tuple[Packet, float]] = deque()
        self._changed = threading.Condition()
        self._in_step = False

    def put(self, packet: Packet, arrived: float) -> None:
        with self._changed:
            if packet.is_keyframe or (self._packets and arrived - self._packets[0][1] > _MOST_SECONDS):
                self._packets.clear()
                self._in_step = packet.is_keyframe
            if self._in_step:
                self._packets.append((packet, arrived))
                self._changed.notify()

    def get(self, timeout: float) -> tuple[Packet, float] | None:
        """The oldest packet and when it arrived. None after `timeout` seconds, or at once if closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self.closed.is_set(), timeout)
            return self._packets.popleft() if self._packets else None

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify()
