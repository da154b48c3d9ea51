"""One connection to a camera. A thread does nothing but receive, so no delay builds up in the network.

FFmpeg cannot be interrupted in a name look-up or a device read. So time-outs are kept by the decoding side,
which leaves a stuck thread behind.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import av.logging
from av.container import InputContainer
from av.stream import Discard

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.video.addresses import is_device
from zsl_runtime.media.video.backlog import Backlog
from zsl_runtime.media.video.ffmpeg import open_input
from zsl_runtime.media.video.hls import CATCH_UP_SPEED, Replays, paced
from zsl_runtime.media.video.receivers import start_receiver
from zsl_runtime.media.video.tracks import Packet, pixel_aspect, video_track

CONNECT_SECONDS = 10.0
STALL_SECONDS = 5.0
LONG_STALL_SECONDS = 30.0  # between HLS segments, and until a key frame comes
_MOST_MISSING_SECONDS = 1.0  # a recording's sound may outlast its video

_NETWORK_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto",  # a playlist must not name local files
    "tls_verify": "0",  # most cameras sign their own certificates
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "live_start_index": "-1",
    # What is read while FFmpeg studies the stream is stale by the time that it is handed over.
    "analyzeduration": "500000",
    "fpsprobesize": "0",
}


class Connection:
    aspect: Fraction  # these two are set before the first packet
    _decoder: av.VideoCodecContext

    def __init__(
        self, location: str, replays: Replays, was_live: bool, on_packet: Callable[[float], None]
    ) -> None:
        self._location, self._replays = location, replays
        self._was_live, self._on_packet = was_live, on_packet
        self._on_device, self._on_web = is_device(location), location.startswith("http")
        self._backlog = Backlog()
        self._heard, self._patience = time.monotonic(), CONNECT_SECONDS
        self._fault: str | None = None
        self.opened, self.is_recording = time.monotonic(), False
        start_receiver(self._receive)

    def frames(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each with the `time.monotonic()` of its arrival, until `VideoError`.

        Only a recording, such as an MP4 file on a web server, ends without an error.
        """
        last_frame = time.monotonic()
        while True:
            has_ended = self._backlog.closed.is_set()
            if oldest := self._backlog.get(timeout=STALL_SECONDS / 10):
                packet, arrived = oldest
                with suppress(av.FFmpegError):
                    for frame in self._decoder.decode(packet):
                        if not frame.is_corrupt:
                            last_frame = arrived
                            yield frame, arrived
            elif has_ended:
                break
            if time.monotonic() - self._heard > self._patience:
                raise VideoError(f"no video for {self._patience:g} seconds")
            if self._heard - last_frame > CONNECT_SECONDS + LONG_STALL_SECONDS:
                raise VideoError("its video cannot be decoded")
        if self._fault:
            raise VideoError(self._fault)

    def close(self) -> None:
        self._backlog.close()

    def _receive(self) -> None:
        fault: str | None = "the stream cannot be read"
        # FFmpeg's messages quote the address. They are off unless the host program has switched them on.
        with av.logging.Capture() as self._messages:
            try:
                with self._open() as container:
                    fault = self._relay(container)
            except av.FFmpegError as error:
                fault = f"cannot connect: {error.strerror}"  # str(error) holds the password
            except VideoError as error:
                fault = str(error)
            finally:
                self._fault = fault
                self.close()

    def _open(self) -> InputContainer:
        return open_input(
            self._location,
            {} if self._on_device else _NETWORK_OPTIONS,
            format="v4l2" if self._on_device else None,
            # Later than our own, so that what FFmpeg flushes as it gives up is not taken for a new frame.
            timeout=(CONNECT_SECONDS + 2, (LONG_STALL_SECONDS if self._on_web else STALL_SECONDS) + 2),
        )

    def _relay(self, container: InputContainer) -> str | None:
        """Why it ended. No packet outlives this call, since a device's packets point into its buffers."""
        track, is_hls = video_track(container), container.format.name == "hls"
        self._decoder, self.aspect = track.codec_context, pixel_aspect(track)
        # A live stream of MP4 fragments has the duration of those read so far, but no size.
        is_recording = self._on_web and bool(container.duration) and (is_hls or (container.size or 0) > 0)
        if is_recording and self._was_live:
            return "the stream ended"
        self.is_recording = is_recording
        self._heard, self._patience = time.monotonic(), LONG_STALL_SECONDS if is_hls else STALL_SECONDS
        packets = self._packets(container, track)
        if is_recording:
            packets = paced(packets, 1, self._backlog.closed)
        elif is_hls:
            packets = paced(self._replays.left_out(packets), CATCH_UP_SPEED, self._backlog.closed)
        count, first, last = 0, math.inf, -math.inf
        try:
            for packet in packets:
                self._heard = time.monotonic()
                if (count or packet.is_keyframe) and not self._backlog.closed.is_set():
                    count += 1
                    seconds = float((packet.pts or packet.dts or 0) * (track.time_base or 0))
                    first, last = (
                        min(first, seconds),
                        max(last, seconds + float((packet.duration or 0) * (track.time_base or 0))),
                    )
                    self._on_packet(self._heard)
                    self._backlog.put(_copy(packet) if self._on_device else packet, self._heard)
        except av.FFmpegError as error:
            return f"the connection was lost: {error.strerror}"
        is_still = count == 1 and container.format.name.endswith(("_pipe", "image2"))
        if not (is_recording or is_still):
            return "the stream ended"
        self._backlog.put(Packet(), self._heard)  # drains the decoder
        stated = float(track.duration * track.time_base) if track.duration and track.time_base else None
        missing = (stated or (container.duration or 0) / av.time_base) - (last - first)
        return "the recording is cut off" if not is_still and missing > _MOST_MISSING_SECONDS else None

    def _packets(self, container: InputContainer, track: av.VideoStream) -> Iterator[Packet]:
        for other in container.streams:  # or HLS would fetch every size that it offers
            if other.index != track.index:
                other.discard = Discard.all
        for packet in container.demux():
            self._messages.clear()
            if self._backlog.closed.is_set():
                return
            if packet.size and packet.stream_index == track.index:
                yield packet


def _copy(packet: Packet) -> Packet:
    copy = Packet(packet.size)
    copy.update(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    return copy
