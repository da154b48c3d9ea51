"""A video file to its frames, with any damage noticed."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, tee

import av
from av.container import InputContainer

from zsl_runtime.core.errors import ImageError, ZslError, cause_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.media.capture_time import creation_time, time_after
from zsl_runtime.media.decode import check_file
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.video.containers import FORMATS, format_of, is_whole
from zsl_runtime.media.video.ffmpeg import Packet, open_input, pixel_aspect, video_track
from zsl_runtime.media.video.pictures import Frame
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.media.video.skipping import Skip, skippable_codec, with_damage_flagged, with_skips
from zsl_runtime.media.video.timeline import Timeline

_OPEN_OPTIONS = {
    # FFmpeg goes by content, and would follow a playlist named clip.mp4 to other files and hosts.
    "format_whitelist": ",".join(FORMATS),
    "protocol_whitelist": "file",
    "merge_pmt_versions": "1",  # joined transport streams may number their tracks differently
}
_UNREADABLE = "not a video in a supported format, or it is encrypted, or its header is cut off or damaged"
_MOST_DECODER_THREADS = 8
_NEAR_SECONDS = 2.5  # key frames are seldom closer than this, so decoding on costs less than seeking


def open_video(path: str) -> InputContainer:
    check_file(path)
    # With its protocol, a name such as "concat:a.mp4" is only a name.
    return open_input(f"file:{path}", _OPEN_OPTIONS)


def read_video(path: str, fps: float, past_damage: bool = True) -> Iterator[Picture | EndOfVideo | Failure]:
    """The sampled frames that can be read, their end, and then a failure if anything was amiss."""
    try:
        with open_video(path) as container:
            reader, format = _Reader(container), format_of(container)
            created = creation_time(container.metadata, format.dates_in_utc)
            sampled = False
            for time, frame in reader.sampled_frames(fps):
                if reader.damaged and not past_damage:
                    break
                sampled = True
                origin = Origin(path, time, taken=time_after(created, time))
                yield Picture(origin, Frame(frame, reader.aspect))
            yield EndOfVideo(Origin(path, reader.timeline.end), created)
            if reader.damaged or not is_whole(path, format):
                yield Failure(Origin(path), "the video is cut off or damaged, so frames may be missing")
            elif not sampled:
                yield Failure(Origin(path), "the video has no frame that can be decoded")
    except ZslError as error:
        yield Failure(Origin(path), str(error))
    except av.FFmpegError:
        yield Failure(Origin(path), _UNREADABLE)
    except OSError as error:
        yield Failure(Origin(path), f"cannot read the file: {cause_of(error)}")


def time_and_length(path: str) -> tuple[str | None, float]:
    """When it was recorded, and for how many seconds. The length is 0 if its header does not tell."""
    try:
        with open_video(path) as container:
            created = creation_time(container.metadata, format_of(container).dates_in_utc)
            return created, (container.duration or 0) / av.time_base
    except (ZslError, av.FFmpegError, OSError):
        return None, 0


def frames_near(path: str, time: float) -> Iterator[tuple[float, Frame, float]]:
    """Frames from a key frame at or before `time`, with their times and how far it pays to decode on."""
    try:
        with open_video(path) as container:
            # Without an index, each seek would read the file from its start.
            reader, reach = _Reader(container), _NEAR_SECONDS if format_of(container).has_index else math.inf
            yield from (
                (shown, Frame(frame, reader.aspect), reach) for shown, frame in reader.frames_near(time)
            )
    except (av.FFmpegError, OSError, ZslError) as error:
        raise ImageError(f"cannot read the video: {error}") from error


def frame_rate(path: str) -> float:
    """Frames a second, on average. It is 0 if the file cannot be read."""
    try:
        with open_video(path) as container:
            track = video_track(container)
            return float(track.average_rate or track.guessed_rate or 0)
    except (av.FFmpegError, OSError, ZslError):
        return 0


class _Reader:
    def __init__(self, container: InputContainer) -> None:
        self._container, self._format, self._track = container, format_of(container), video_track(container)
        self._decoder = self._track.codec_context
        self._decoder.thread_type = "AUTO"
        self._decoder.thread_count = min(allowed_cores(), _MOST_DECODER_THREADS)
        self.timeline = Timeline(container, self._track)
        self.aspect = pixel_aspect(self._track)
        self.damaged = False

    def sampled_frames(self, fps: float) -> Iterator[tuple[float, av.VideoFrame]]:
        sampler, packets = Sampler(fps), self._packets()
        if (
            fps
            and self._format.has_index
            and self._format.has_pts
            and (codec := skippable_codec(self._track))
        ):
            plan = with_skips(
                self._noting_end(packets), codec, lambda pts: sampler.interval(self.timeline.seconds(pts))
            )
            frames = self._decode(plan)
        else:
            frames = self._decode_all(packets)
        return ((time, frame) for time, frame in frames if sampler.takes(time))

    def frames_near(self, time: float) -> Iterator[tuple[float, av.VideoFrame]]:
        wanted, packets = self.timeline.ticks(time), self._packets()
        if not self._format.has_pts:  # the first frame shows the decoder's delay
            packets, first = tee(packets)
            next(self._decode_all(first), None)
            del first  # or it would keep every packet
            self._decoder.flush_buffers()
        if self._format.has_index:
            self._container.seek(wanted, stream=self._track)
            return self._decode_all(self._packets())
        # FFmpeg's seeking lands between key frames here, and is misled by a clock that starts again.
        groups = deque[list[Packet]]([[]], maxlen=2)  # a group's first frames may rest on the one before
        for packet in packets:
            start = self.timeline.start_of(packet)
            if packet.is_keyframe and start is not None and start <= wanted:
                groups.append([])
            groups[-1].append(packet)
            if start is not None and start > wanted:
                break
        return self._decode_all(chain(*groups, packets))

    def _decode_all(self, packets: Iterable[Packet]) -> Iterator[tuple[float, av.VideoFrame]]:
        return self._decode((packet, "DEFAULT") for packet in packets)

    def _decode(self, plan: Iterable[tuple[Packet, Skip]]) -> Iterator[tuple[float, av.VideoFrame]]:
        """After damage the decoder patches pictures up, so none is trusted until the next key frame."""
        patched = False
        has_begun = self._format.has_index  # a recorder may start a new file between two key frames
        drain: tuple[Packet | None, Skip] = (None, "DEFAULT")
        for number, (packet, skip) in enumerate(chain(plan, [drain])):
            if packet is not None and not number:
                self.timeline.start_at(packet)
            self._decoder.skip_frame = skip
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError:
                patched = True
                self.damaged |= has_begun
                continue
            for frame in frames:
                patched = frame.is_corrupt or (patched and not frame.key_frame)
                self.damaged |= patched and has_begun
                if not patched:
                    has_begun = True
                    yield self.timeline.time_of(frame), frame

    def _packets(self) -> Iterator[Packet]:
        packets = self.timeline.with_times(
            packet for packet in self._container.demux(self._track) if packet.size
        )
        if self._container.format.name == "mpegts":
            packets = with_damage_flagged(packets)
        try:
            for packet in packets:
                if packet.is_corrupt:
                    self.damaged = True
                else:
                    yield packet
        except av.FFmpegError:
            self.damaged = True

    def _noting_end(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """The last frames may never be decoded."""
        for packet in packets:
            if packet.pts is not None and not packet.is_discard:
                self.timeline.extend_to(packet.pts + (packet.duration or 0))
            yield packet
