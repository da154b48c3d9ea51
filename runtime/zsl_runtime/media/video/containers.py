"""The formats of video files, and whether a file is all there.

FFmpeg takes a cut for the end, and passes over holes in silence. Where a format is a tree of elements that
state their length, the lengths are followed to the end of the file. A mere stream may end anywhere.
"""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from av.container import InputContainer

_HEADER_BYTES = 24
_MP4_CONTENT = (b"mdat", b"moof", b"moov")
_MATROSKA_SEGMENT, _MATROSKA_CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_AVI_UNKNOWN_LENGTH = 0xFFFFFFFF
_ASF_HEADER_AND_DATA = (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75")  # how their GUIDs start


class _Element(NamedTuple):
    length: int  # with its header; 0 if the writer could not know it
    step: int  # to its first child or to the next element; 0 if nothing after it matters
    is_root: bool = False


class Format(NamedTuple):
    has_index: bool = True  # else it is read from its start, and its clock may start again on the way
    has_pts: bool = True  # else FFmpeg guesses presentation times, out of order if there are B-frames
    read_element: Callable[[bytes], _Element | None] | None = None
    dates_in_utc: bool = False  # cameras put their local time in an MP4 file, whatever its standard says


def is_whole(path: str, format: Format) -> bool:
    if not (read_element := format.read_element):
        return True
    with open(path, "rb") as file:
        position, size = 0, os.fstat(file.fileno()).st_size
        root_end = 0
        while position < size:
            file.seek(position)
            element = read_element(file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))
            if 0 < root_end <= position and not (element and element.is_root):
                break  # cameras append data of their own
            if element is None or position + element.length > size:
                return False
            if not element.step:
                break
            if element.is_root and element.length:
                root_end = position + element.length
            position += element.step
    return True


def _mp4_box(header: bytes) -> _Element:
    length, kind, long_length = struct.unpack_from(">I4sQ", header)
    length = long_length if length == 1 else length
    return _Element(length if kind in _MP4_CONTENT else 0, length)


def _matroska_element(header: bytes) -> _Element | None:
    # Both fields state their own width, by their leading zeros.
    name_bytes = 9 - header[0].bit_length()
    length_bytes = 9 - header[name_bytes].bit_length()
    if name_bytes > 4 or length_bytes > 8:
        return None
    name, start, unknown = header[:name_bytes], name_bytes + length_bytes, (1 << 7 * length_bytes) - 1
    body = int.from_bytes(header[name_bytes:start], "big") & unknown
    step = start if name in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER) else start + body
    return _Element(0 if body == unknown else start + body, step, name == _MATROSKA_SEGMENT)


def _avi_chunk(header: bytes) -> _Element | None:
    name, body, content = struct.unpack_from("<4sI4s", header)
    if not name.replace(b" ", b"").isalnum():
        return None
    step = 12 if name == b"RIFF" or (name, content) == (b"LIST", b"movi") else 8 + body + body % 2
    return _Element(0 if body == _AVI_UNKNOWN_LENGTH else 8 + body, step, name == b"RIFF")


def _asf_object(header: bytes) -> _Element:
    name, length = struct.unpack("<4s12xQ", header)
    return _Element(length, length) if name in _ASF_HEADER_AND_DATA else _Element(0, 0)


_STREAM, _BARE_STREAM = Format(has_index=False), Format(has_index=False, has_pts=False)
FORMATS = {  # by the name of FFmpeg's demuxer
    "mov": Format(read_element=_mp4_box),
    "matroska": Format(read_element=_matroska_element, dates_in_utc=True),
    "avi": Format(has_pts=False, read_element=_avi_chunk),
    "asf": Format(has_index=False, has_pts=False, read_element=_asf_object),
    **dict.fromkeys(("mpegts", "mpeg", "dhav", "hxvs", "flv"), _STREAM),
    **dict.fromkeys(("h264", "hevc", "mpegvideo", "m4v"), _BARE_STREAM),
}


def format_of(container: InputContainer) -> Format:
    return FORMATS[container.format.name.split(",")[0]]
