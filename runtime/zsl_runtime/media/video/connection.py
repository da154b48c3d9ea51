"""One connection to a camera. A thread does nothing but receive, so no delay builds up in the network.

FFmpeg cannot be interrupted in a name look-up or a device read. So time-outs are kept by the decoding side,
which leaves a stuck thread behind.
"""

import atexit
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from fractions import Fraction
from types import SimpleNamespace

import av
import av.container.core
import av.logging
from av.container import InputContainer
from av.stream import Discard

from zsl_runtime.core.errors import VideoError, ZslError, cause_of
from zsl_runtime.media.items import Verify
from zsl_runtime.media.video.addresses import is_device
from zsl_runtime.media.video.backlog import Backlog, KeyFrames
from zsl_runtime.media.video.ffmpeg import Packet, open_input, pixel_aspect, video_track
from zsl_runtime.media.video.files import open_video
from zsl_runtime.media.video.hls import Replays, paced, play_live
from zsl_runtime.media.video.rtsp import open_rtsp
from zsl_runtime.media.video.tls import Trust, UntrustedError
from zsl_runtime.media.video.watchdog import CONNECT_SECONDS, Watchdog
from zsl_runtime.media.video.web_client import RefusedError, SilentError, WebClient
from zsl_runtime.media.video.web_streams import (
    Playback,
    is_recording,
    names_photo,
    names_recording,
    open_web,
    unless_photo,
)

_MOST_POLLS_A_SECOND = 30
_ASK_AGAIN_SECONDS = 0.25
_NO_MEDIA = "it sends no video or photo that can be read. Is this the address of a web page?"
_RECEIVER = "zsl-edge-receive"
_LEAP_SECONDS = 3600
_MOST_WAIT_SECONDS = 1  # a name look-up or a device read cannot be interrupted


class Connection:
    aspect: Fraction  # these two are set before the first packet
    _decoder: av.VideoCodecContext

    def __init__(
        self,
        location: str,
        replays: Replays,
        was_live: bool,
        on_packet: Callable[[float, bool], bool],
        poll_fps: float | None = None,
        verify: Verify = True,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """With `poll_fps` a photo is fetched again at that rate, and only a video file may just end."""
        self._location, self._replays, self._on_packet = location, replays, on_packet
        self._on_device, self._on_web = is_device(location), location.startswith("http")
        self._on_disk = location.startswith("/") and not self._on_device
        self._poll_fps, self._is_polling = poll_fps, False
        self._may_be_file = self._on_web and not was_live and poll_fps is None
        self._may_be_photo = self._may_be_file or (self._on_web and poll_fps is not None)
        self._backlog, self._watchdog = Backlog(), Watchdog(may_be_slow=self._on_web)
        self._trust = Trust(verify)
        self._web = WebClient(self._trust, self._watchdog.ffmpeg_timeouts[0], headers)
        self._key_frames = KeyFrames()
        self._photo: bytes | None = None
        self._fault: str | None = None
        self.opened = time.monotonic()
        self.is_file = self._on_disk  # a photo or a recording, which is not tried again
        threading.Thread(target=self._receive, name=_RECEIVER, daemon=True).start()

    def frames(
        self, between: Callable[[bool], None] = lambda _: None
    ) -> Iterator[tuple[av.VideoFrame | bytes, float]]:
        """Yields each frame with the `time.monotonic()` of its arrival, until it raises `VideoError`.

        Only a file ends without an error. A photo comes as its bytes, to be decoded like any other.
        `between` is called before each packet and after `interrupt`, with whether no packet waits.
        """
        last_frame = time.monotonic()
        while True:
            between(self._backlog.is_empty)
            has_ended = self._backlog.closed.is_set()
            if oldest := self._backlog.get(timeout=self._watchdog.check_seconds):
                packet, arrived = oldest
                if self._is_polling:
                    yield bytes(packet), arrived
                    continue
                with suppress(av.FFmpegError):
                    for frame in self._decoder.decode(packet):
                        self._key_frames.note(packet, frame)
                        if not frame.is_corrupt:
                            last_frame = arrived
                            yield frame, arrived
            elif has_ended:
                break
            self._watchdog.check(math.inf if self._is_polling else last_frame)
        if self._fault:
            raise VideoError(self._fault)
        if self._photo is not None:
            yield self._photo, time.monotonic()

    def interrupt(self) -> None:
        self._backlog.interrupt()

    def close(self) -> None:
        self._backlog.close()
        self._web.close()

    def _receive(self) -> None:
        fault: str | None = "the stream cannot be read"
        # FFmpeg's messages quote the address. They are off unless the host program has switched them on.
        with av.logging.Capture() as self._messages:
            try:
                self._read()
                fault = None
            except (av.FFmpegError, OSError) as error:  # the whole text of FFmpeg's holds the password
                fault = f"cannot connect: {error.strerror or cause_of(error)}"
            except ValueError:
                fault = "cannot connect: its host or port is not valid"
            except ZslError as error:
                self.is_file |= isinstance(error, RefusedError | UntrustedError) and self._names_file()
                fault = str(error)
            finally:
                self._fault = fault
                self.close()

    def _names_file(self) -> bool:
        """Whether the address looks like a file's. Unlike a stream, a refused file is not tried again."""
        return self._may_be_file and (names_photo(self._location) or names_recording(self._location))

    def _read(self) -> None:
        try:
            with self._open() as (container, has_size):
                if self._play(container, has_size):
                    return
        except (av.InvalidDataError, av.EOFError) as error:
            # The photo decoder knows other formats, and more causes.
            if not (self._may_be_photo and names_photo(self._location)):
                if self._on_web and isinstance(error, av.InvalidDataError):
                    raise VideoError(_NO_MEDIA) from None
                raise
        if self._poll_fps is None:
            self.is_file = True
            self._watchdog.await_photo(time.monotonic())
            self._photo = self._web.download(self._web.get(self._location))
        else:
            self._poll(1 / min(self._poll_fps or _MOST_POLLS_A_SECOND, _MOST_POLLS_A_SECOND))

    def _poll(self, seconds: float) -> None:
        self._is_polling, due = True, time.monotonic()
        self._web.timeout = CONNECT_SECONDS
        self._watchdog.await_photo(due)
        while not self._backlog.closed.wait(due - time.monotonic()):
            try:
                content = self._fetch_photo()
            except SilentError:
                raise
            except VideoError:  # a busy camera refuses now and then, which is no outage
                if self._backlog.closed.wait(_ASK_AGAIN_SECONDS):
                    return
                content = self._fetch_photo()
            photo, arrived = Packet(content), time.monotonic()
            photo.is_keyframe = True
            self._on_packet(arrived, True)
            self._backlog.put(photo, arrived)
            due = max(due + seconds, arrived)
            self._watchdog.await_photo(due)

    def _fetch_photo(self) -> bytes:
        if not (content := self._web.download(self._web.get(self._location))):
            raise self._web.fault or VideoError("it sent no picture")
        return content

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, bool]]:
        """The container, and whether its size is known."""
        timeouts = self._watchdog.ffmpeg_timeouts
        if self._on_web:
            try:
                with open_web(self._location, self._web, timeouts) as opened:
                    yield opened
            except (av.FFmpegError, VideoError) as error:
                raise self._web.fault or error from None  # FFmpeg saw only an early end
        elif self._on_disk:
            with open_video(self._location) as container:
                yield container, True
        elif self._on_device:
            with open_input(self._location, {}, format="v4l2", timeout=timeouts) as container:
                yield container, False
        else:
            with open_rtsp(self._location, self._trust, timeouts) as container:
                yield container, False

    def _play(self, container: InputContainer, has_size: bool) -> bool:
        """False if it is a photo. No packet outlives this call: a device's packets point into its buffers."""
        packets = self._packets(container)
        if self._may_be_photo:
            if (video := unless_photo(container, has_size, packets)) is None:
                return False
            packets = video
        track = video_track(container)
        self._decoder, self.aspect = track.codec_context, pixel_aspect(track)
        is_hls = container.format.name == "hls"
        self._watchdog.start(in_segments=is_hls)
        if not (self._on_disk or (self._on_web and is_recording(container, has_size))):
            if is_hls:
                play_live(self._replays.left_out(packets), self._relay, self._backlog.closed)
            else:
                self._relay(packets)
        elif (
            self._may_be_file
            or self._on_disk
            or (self._poll_fps is not None and names_recording(self._location))
        ):
            self._play_recording(Playback(container, track), packets)
            return True
        raise VideoError("the stream ended")

    def _play_recording(self, playback: Playback, packets: Iterator[Packet]) -> None:
        self.is_file = True
        self._relay(paced(playback.measured(packets), 1, self._backlog.closed))
        self._backlog.put(Packet(), time.monotonic())  # drains the decoder
        if playback.is_cut_off:
            raise VideoError("the recording is cut off")

    def _relay(self, packets: Iterator[Packet]) -> None:
        """Hands the packets to the decoding thread, from the first key frame on."""
        has_begun = False
        for packet in packets:
            arrived = self._watchdog.feed()
            has_begun |= packet.is_keyframe
            if has_begun and not self._backlog.closed.is_set():
                can_skip = self._on_packet(arrived, packet.is_keyframe) and self._key_frames.stand_alone
                self._backlog.put(_copy(packet) if self._on_device else packet, arrived, can_skip)

    def _packets(self, container: InputContainer) -> Iterator[Packet]:
        track = video_track(container)
        for other in container.streams:  # or HLS would fetch every size that it offers
            if other.index != track.index:
                other.discard = Discard.all
        try:
            for packet in container.demux():
                self._messages.clear()
                if self._backlog.closed.is_set():
                    return
                if packet.size and packet.stream_index == track.index:
                    yield packet
        except av.FFmpegError as error:
            raise VideoError(f"the connection was lost: {error.strerror}") from None


def _copy(packet: Packet) -> Packet:
    copy = Packet(packet.size)
    copy.update(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    return copy


@atexit.register
def _end_receivers() -> None:
    """PyAV checks its time-outs by calling into Python, which crashes once the interpreter is gone.

    A read cannot be cancelled, and waiting it out takes half a minute. So the clock that PyAV reads is made
    to race. That clock is no public part of PyAV, hence the cap on its version. FFmpeg's socket time-outs
    need no Python, but do not end a stalled RTSP session, so each retry would hold one of the camera's few.
    """
    now = time.monotonic()
    racing = SimpleNamespace(monotonic=itertools.count(now + _LEAP_SECONDS, _LEAP_SECONDS).__next__)
    for thread in threading.enumerate():
        if thread.name == _RECEIVER:
            vars(av.container.core)["time"] = racing
            thread.join(max(0, now + _MOST_WAIT_SECONDS - time.monotonic()))
