"""Tells a photo or a recording on a web server, which is read once, from a live stream."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import av
from av.container import InputContainer

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.formats import IMAGE_START, has_image_ending, has_video_ending
from zsl_runtime.media.video.ffmpeg import Packet

_MOST_MISSING_SECONDS = 1.0  # a recording's sound may outlast its video
_SNAPSHOT = re.compile(r"(\w*snap\w*|image|picture|photo|still)(\.cgi)?", re.IGNORECASE)
_STREAM = re.compile(r"stream|live|\.(ts|flv)\Z", re.IGNORECASE)


def names_photo(location: str) -> bool:
    name, query = _name_and_query(location)
    return has_image_ending(name) or bool(_SNAPSHOT.fullmatch(name)) or "=snap" in query.lower()


def names_recording(location: str) -> bool:
    name, _ = _name_and_query(location)
    return has_video_ending(name) and not _STREAM.search(name)


def is_recording(container: InputContainer, has_size: bool) -> bool:
    """A live stream of MP4 fragments has the duration of those read so far, but no size."""
    return bool(container.duration) and (container.format.name == "hls" or has_size)


def unless_photo(
    container: InputContainer, has_size: bool, packets: Iterator[Packet]
) -> Iterator[Packet] | None:
    """The same packets, or None if `container` holds a photo."""
    name, brand = container.format.name, container.metadata.get("major_brand", "")
    if name in ("gif", "apng", "image2") or IMAGE_START.match(f"....ftyp{brand}".encode(errors="replace")):
        return None
    if not name.endswith("_pipe"):
        return packets
    first: list[Packet] = []
    if not has_size:  # some cameras send one JPEG after another, with nothing between
        with suppress(VideoError):
            first += islice(packets, 2)
    return chain(first, packets) if len(first) == 2 else None


class Playback:
    """Whether all of a recording has come. FFmpeg takes a cut for the end."""

    def __init__(self, container: InputContainer, track: av.VideoStream) -> None:
        self._tick = float(track.time_base or 0)
        self._stated_seconds = (track.duration or 0) * self._tick or (container.duration or 0) / av.time_base
        self._start, self._end = math.inf, -math.inf

    @property
    def is_cut_off(self) -> bool:
        return self._stated_seconds - (self._end - self._start) > _MOST_MISSING_SECONDS

    def measured(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        for packet in packets:
            seconds = (packet.pts or packet.dts or 0) * self._tick
            self._start = min(self._start, seconds)
            self._end = max(self._end, seconds + (packet.duration or 0) * self._tick)
            yield packet


def _name_and_query(location: str) -> tuple[str, str]:
    """The name is the last part of the path."""
    place, _, query = location.partition("?")
    return place.rpartition("/")[2] if place.count("/") > 2 else "", query
