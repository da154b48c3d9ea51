"""A video file to its sampled frames."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import av
from av.container import InputContainer

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.media.decode import check_file
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.video.containers import FORMATS, is_whole
from zsl_runtime.media.video.ffmpeg import open_input
from zsl_runtime.media.video.pictures import picture_of
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.media.video.skipping import Skip, can_skip, with_skips
from zsl_runtime.media.video.tracks import Packet, pixel_aspect, video_track

# FFmpeg goes by content, and would follow a playlist named clip.mp4 to other files and hosts.
_OPEN_OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "file"}
_MOST_DECODER_THREADS = 8
_DECIMALS = 6


def open_video(path: str) -> InputContainer:
    check_file(path)
    # With its protocol, a name such as "concat:a.mp4" is only a name.
    return open_input(f"file:{path}", _OPEN_OPTIONS)


def read_video(path: str, fps: float) -> Iterator[Picture | EndOfVideo | Failure]:
    """The sampled frames that can be read, their end, and then a failure if anything was amiss."""
    try:
        with open_video(path) as container:
            reader = _Reader(container, fps)
            sampled = False
            for time, frame in reader.sampled_frames():
                sampled = True
                yield Picture(Origin(path, time), partial(picture_of, frame, reader.aspect))
            yield EndOfVideo(Origin(path, reader.end))
            if reader.damaged or not is_whole(path, container.format.name):
                yield Failure(Origin(path), "the video is cut off or damaged, so frames may be missing")
            elif not sampled:
                yield Failure(Origin(path), "the video has no frame that can be decoded")
    except ZslError as error:
        yield Failure(Origin(path), str(error))
    except av.FFmpegError:
        yield Failure(
            Origin(path), "not an MP4, MOV, MKV, WebM or AVI video, or its header is cut off or damaged"
        )
    except OSError as error:
        yield Failure(Origin(path), f"cannot read the file: {cause_of(error)}")


class _Reader:
    def __init__(self, container: InputContainer, fps: float) -> None:
        self._container, self._track, self._sampler = container, video_track(container), Sampler(fps)
        self._track.codec_context.thread_type = "AUTO"
        self._track.codec_context.thread_count = min(allowed_cores(), _MOST_DECODER_THREADS)
        self._tick = self._track.time_base or Fraction(1, av.time_base)
        # Players count from the file's first timestamp. Audio may start below zero, with padding.
        self._origin = round(Fraction(max(0, container.start_time or 0), av.time_base) / self._tick)
        # AVI stores no presentation times, and FFmpeg's guesses are out of order if there are B-frames.
        self._has_pts = container.format.name != "avi"
        self._skips = fps > 0 and self._has_pts and can_skip(self._track)
        self.aspect = pixel_aspect(self._track)
        self.damaged = False
        self.end = 0.0

    def sampled_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        following = self._origin
        delay = None
        for frame in self._intact_frames():
            ticks = frame.pts if self._has_pts else frame.dts
            if ticks is not None and not self._has_pts:
                delay = ticks - following if delay is None else delay
                ticks -= delay
            ticks = following if ticks is None else ticks
            following = ticks + frame.duration
            self.end = max(self.end, self._seconds(following))
            if self._sampler.takes(time := max(0.0, self._seconds(ticks))):
                yield time, frame

    def _intact_frames(self) -> Iterator[av.VideoFrame]:
        """After damage the decoder patches pictures up, so none is trusted until the next key frame."""
        decoder, patched = self._track.codec_context, False
        for packet, skip in self._plan():
            decoder.skip_frame = skip
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                self.damaged = patched = True
                continue
            for frame in frames:
                patched = frame.is_corrupt or (patched and not frame.key_frame)
                self.damaged |= patched
                if not patched:
                    yield frame

    def _plan(self) -> Iterator[tuple[Packet | None, Skip]]:
        if self._skips:
            yield from with_skips(self._packets(), lambda pts: self._sampler.interval(self._seconds(pts)))
        else:
            yield from ((packet, "DEFAULT") for packet in self._packets())
        yield None, "DEFAULT"  # drains the decoder

    def _packets(self) -> Iterator[Packet]:
        try:
            for packet in self._container.demux(self._track):
                if packet.is_corrupt:
                    self.damaged = True
                elif packet.size:
                    if self._skips and packet.pts is not None and not packet.is_discard:
                        self.end = max(self.end, self._seconds(packet.pts + (packet.duration or 0)))
                    yield packet
        except av.FFmpegError:
            self.damaged = True

    def _seconds(self, ticks: int) -> float:
        return round(float((ticks - self._origin) * self._tick), _DECIMALS)
