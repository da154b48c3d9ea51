"""HLS arrives a segment at a time, and repeats its last segment to whoever connects. Both are undone here."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import Queue

from zsl_runtime.media.video.ffmpeg import Packet

# A little faster than real time, so that the delay left by a late segment drains away.
_CATCH_UP_SPEED = 1.05
_LONGEST_STEP_SECONDS = 2  # timestamps jump where streams are spliced
_KEY_FRAMES_REMEMBERED = 1000
_PACKETS_AHEAD = 300


def paced(packets: Iterable[Packet], speed: float, closed: threading.Event) -> Iterator[Packet]:
    """Packets at the rate at which they were filmed. In a burst, all but the last would be dropped."""
    due, previous = 0.0, None
    for packet in packets:
        ticks = packet.pts if packet.dts is None else packet.dts
        if ticks is not None and packet.time_base:
            filmed = float(ticks * packet.time_base)
            step = 0 if previous is None else min(max(0, filmed - previous), _LONGEST_STEP_SECONDS)
            due, previous = max(time.monotonic(), due + step / speed), filmed
            closed.wait(due - time.monotonic())
        yield packet


def play_live(
    packets: Iterable[Packet], relay: Callable[[Iterator[Packet]], None], closed: threading.Event
) -> None:
    """Paces them in another thread, so that the next segment is fetched meanwhile and costs no time."""
    ahead: Queue[Packet | None] = Queue(_PACKETS_AHEAD)
    playing = paced(iter(ahead.get, None), _CATCH_UP_SPEED, closed)
    player = threading.Thread(target=relay, args=[playing], name="zsl-edge-hls", daemon=True)
    player.start()
    try:
        for packet in packets:
            ahead.put(packet)
    finally:
        ahead.put(None)
        player.join()


class Replays:
    """Outlives connections, so that a frozen playlist does not pass for a camera that is back."""

    def __init__(self) -> None:
        self._played: deque[tuple[int | None, int]] = deque(maxlen=_KEY_FRAMES_REMEMBERED)

    def left_out(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        is_new = False
        for packet in packets:
            if packet.is_keyframe:
                mark = (packet.pts, zlib.crc32(packet))
                is_new = is_new or mark not in self._played
                if is_new:
                    self._played.append(mark)
            if is_new:
                yield packet
