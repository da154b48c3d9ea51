"""Hands FFmpeg a web server's replies as files, and tells a photo or a recording from a live stream."""

import base64
import io
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPResponse
from itertools import chain, islice
from typing import Any
from urllib.parse import urljoin

import av
from av.container import InputContainer

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.formats import IMAGE_START, has_image_ending, has_video_ending
from zsl_runtime.media.video.ffmpeg import LIVE_OPTIONS, Packet, Timeouts, open_input
from zsl_runtime.media.video.web_client import MJPEG_TYPE, WebClient

_OPTIONS = LIVE_OPTIONS | {"protocol_whitelist": "none"}  # or a reply could name other hosts, or local files
_HLS_OPTIONS = _OPTIONS | {"live_start_index": "-1", "http_persistent": "0", "http_multiple": "0"}
_FIRST_READ_BYTES = 128  # FFmpeg goes back over the first boundary of MJPEG, which it can only within a read
_PLAYLIST_START = b"#EXTM3U"
_NAME_IN_PLAYLIST = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")(?!data:)[^"\r\n]+', re.MULTILINE)
_MOST_MISSING_SECONDS = 1.0  # a recording's sound may outlast its video
_SNAPSHOT = re.compile(r"(\w*snap\w*|image|picture|photo|still)(\.cgi)?", re.IGNORECASE)
_STREAM = re.compile(r"stream|live|\.(ts|flv)\Z", re.IGNORECASE)


@contextmanager
def open_web(location: str, client: WebClient, timeouts: Timeouts) -> Iterator[tuple[InputContainer, bool]]:
    """The container, and whether the server states its size."""
    with closing(reply := client.get(location)):
        has_size, playlist = _stated_size(reply) > 0, _playlist(client, reply)
        file: Any = playlist or _WebFile(client, reply)
        file.name = reply.url
        if playlist:
            opening = partial(
                open_input, file, _HLS_OPTIONS, format="hls", io_open=partial(_open_part, client)
            )
        else:
            is_mjpeg = reply.headers.get_content_type() == MJPEG_TYPE
            opening = partial(open_input, file, _OPTIONS, format="mpjpeg" if is_mjpeg else None)
        with file, opening(timeout=timeouts) as container:
            yield container, has_size


def _stated_size(reply: HTTPResponse) -> int:
    """The size that the reply states for the whole file, or 0. It must be asked before anything is read."""
    total = reply.headers.get("Content-Range", "").rpartition("/")[2]
    return int(total) if total.isdecimal() else reply.length or 0


class _WebFile(io.RawIOBase):
    """A reply as it arrives. Where the server allows it, a seek asks again from another byte."""

    def __init__(self, client: WebClient, reply: HTTPResponse, most_bytes: float = math.inf) -> None:
        self._client, self._reply, self._end = client, reply, most_bytes
        self._position = self._reply_position = 0
        takes_ranges = reply.status == 206 or reply.headers["Accept-Ranges"] == "bytes"
        self._size = _stated_size(reply) if takes_ranges else 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size > 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self._position != self._reply_position:
            self._reply.close()
            with self._client.noting_faults():
                if self._position < self._size:
                    self._reply = self._client.get(self._reply.url, self._position)
        most, chunk = int(min(size, self._end - self._position)), b""
        while more := self._client.read(self._reply, most - len(chunk)):
            chunk += more
            if self._position + len(chunk) >= _FIRST_READ_BYTES:
                break
        self._position = self._reply_position = self._position + len(chunk)
        return chunk

    def close(self) -> None:
        self._reply.close()


def _open_part(client: WebClient, location: str, _flags: int, options: dict[str, str]) -> io.IOBase:
    """A playlist, key or segment of HLS. One that cannot be had is empty, and FFmpeg goes on to the next."""
    with client.noting_faults(), suppress(av.FFmpegError):
        if location.startswith("data:"):  # a key
            return io.BytesIO(base64.b64decode(location.partition(",")[2]))
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0)) or None
        reply = client.get(location.removeprefix("crypto+"), start, end)
        if location.startswith("crypto+"):
            return _decrypted(client.download(reply), options["key"], options["iv"])
        return _playlist(client, reply) or _WebFile(client, reply, end - start if end else math.inf)
    return io.BytesIO()


def _playlist(client: WebClient, reply: HTTPResponse) -> io.BytesIO | None:
    """The reply's HLS playlist, if it is one, with absolute addresses: FFmpeg knows nothing of redirects."""
    with client.noting_faults():
        if reply.peek(len(_PLAYLIST_START)).startswith(_PLAYLIST_START):
            text = os.fsdecode(client.download(reply))
            whole = _NAME_IN_PLAYLIST.sub(lambda name: urljoin(reply.url, name[0].strip()), text)
            return io.BytesIO(os.fsencode(whole))
    return None


def _decrypted(segment: bytes, key: str, iv: str) -> io.BytesIO:
    options = {"key": key, "iv": iv, "protocol_whitelist": "crypto,data", "raw_packet_size": str(1 << 16)}
    location = f"crypto:data:application/octet-stream;base64,{base64.b64encode(segment).decode()}"
    with open_input(location, options, format="data") as plain:
        return io.BytesIO(b"".join(map(bytes, plain.demux())))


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
