"""Decodes an open video file, and notices damage."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, tee

import av
from av.container import InputContainer

from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.media.video.containers import format_of
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.media.video.skipping import Skip, skippable_codec, with_skips
from zsl_runtime.media.video.timeline import Timeline
from zsl_runtime.media.video.tracks import Packet, pixel_aspect, video_track
from zsl_runtime.media.video.transport import with_damage_flagged

_MOST_DECODER_THREADS = 8


class Reader:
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
        """Every frame from a key frame at or before `time`."""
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
        packets = self.timeline.stamped(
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
