"""When a player shows each frame of a file, in seconds from its start."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av.container import InputContainer

from zsl_runtime.media.video.containers import format_of
from zsl_runtime.media.video.ffmpeg import Packet

_DECIMALS = 6
# A step outside these bounds is a new clock, as where recordings are joined. A shorter gap is a pause.
_LONGEST_STEP_BACK_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 3600


class Timeline:
    def __init__(self, container: InputContainer, track: av.VideoStream) -> None:
        self._format = format_of(container)
        self._tick = track.time_base or Fraction(1, av.time_base)
        self._usual_duration = round(1 / track.guessed_rate / self._tick) if track.guessed_rate else 0
        # Players count from the first timestamp. Below zero it is padding, or a stream's clock about to wrap.
        start = container.start_time or 0
        self._zero = round(
            Fraction(max(0, start) if self._format.has_index else start, av.time_base) / self._tick
        )
        self._next = self._zero  # when a frame with no timestamp is shown
        self._decoder_delay: int | None = None
        self.end = 0.0

    def seconds(self, ticks: int) -> float:
        return round(float((ticks - self._zero) * self._tick), _DECIMALS)

    def ticks(self, seconds: float) -> int:
        return self._zero + round(Fraction(seconds) / self._tick)

    def start_of(self, key_frame: Packet) -> int | None:
        """In ticks. None if the file does not say."""
        return key_frame.pts if self._format.has_pts else key_frame.dts

    def with_times(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """The packets on one clock. Unless the file has an index, they must come from its start."""
        shift, due, end = 0, None, self._zero
        for packet in packets:
            duration = packet.duration or self._usual_duration
            if not self._format.has_pts and packet.dts is None:
                packet.dts = end
            elif not self._format.has_index and packet.pts is not None:
                decoded = packet.pts if packet.dts is None else packet.dts
                step = 0 if due is None else float((decoded - due) * self._tick)
                if not -_LONGEST_STEP_BACK_SECONDS <= step <= _LONGEST_PAUSE_SECONDS:
                    shift = end - packet.pts
                packet.pts, packet.dts, due = packet.pts + shift, decoded + shift, decoded
            due = None if due is None else due + duration
            start = self.start_of(packet)
            end = end + duration if start is None else max(end, start + duration)
            yield packet

    def start_at(self, packet: Packet) -> None:
        """Before decoding starts, or starts again, at `packet`."""
        start = self.start_of(packet)
        self._next = self._zero if start is None else max(self._zero, start)

    def time_of(self, frame: av.VideoFrame) -> float:
        """To be asked of each frame in turn, and first of the file's first."""
        ticks = frame.pts if self._format.has_pts else frame.dts
        if ticks is None:
            ticks = self._next
        elif not self._format.has_pts:
            if self._decoder_delay is None:
                self._decoder_delay = ticks - self._next
            ticks -= self._decoder_delay
        self._next = ticks + (frame.duration or self._usual_duration)
        self.extend_to(self._next)
        return max(0.0, self.seconds(ticks))

    def extend_to(self, ticks: int) -> None:
        self.end = max(self.end, self.seconds(ticks))
