"""Video files through the cache.

A frame's vector is kept under a digest of its pixels, so it is right whatever happens to the file, and
serves a run that was killed halfway. A file that was read to its end, unchanged and without a fault, also
leaves the list of its frames. With that list it need not be decoded again.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from zsl_runtime.cache.file_content import FileVersion, digest_of
from zsl_runtime.cache.vectors import VectorCache
from zsl_runtime.encoders.embedding import Decoded
from zsl_runtime.media.video.frames import EndOfVideo, Frame
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Embedded, Row

Item = TypeVar("Item")

_FRAME = struct.Struct("<d16s")  # its time and its digest. The last has the time of the video's end.


@dataclass(frozen=True)
class KeyedFrame:
    image: Embedded | Decoded
    digest: bytes


@dataclass(frozen=True)
class EndOfFile:
    """Follows all that a video file gives. The list of its frames is kept under `key`, if there is one."""

    key: str | None


def replay_or_read(
    path: str, viewing: RunOptions, cache: VectorCache
) -> Iterator[Embedded | Frame | EndOfVideo | Row | EndOfFile]:
    version = FileVersion.of(path)
    key = version and f"video {version.digest} {float(viewing.fps)} {viewing.region}"
    replayed = 0
    if key and (listed := cache.get_bytes(key)):
        for time, digest in _FRAME.iter_unpack(listed[: -_FRAME.size]):
            if (vector := cache.get(_key_of(digest))) is None:  # evicted
                break
            yield Embedded(path, time, None, vector)
            replayed += 1
        else:
            yield EndOfVideo(path, _FRAME.unpack(listed[-_FRAME.size :])[0])
            yield EndOfFile(None)
            return
    from zsl_runtime.media.video.files import read_video

    for place, item in enumerate(read_video(path, viewing.fps)):
        if place >= replayed or not isinstance(item, Frame):
            yield item
    yield EndOfFile(key if key and not replayed and version == FileVersion.of(path) else None)


def look_up(frame: Decoded, cache: VectorCache) -> KeyedFrame:
    digest = bytes.fromhex(digest_of(frame.pixels.tobytes()))[:16]
    if (vector := cache.get(_key_of(digest))) is None:
        return KeyedFrame(Decoded(frame.source, frame.time, None, frame.pixels, _key_of(digest)), digest)
    return KeyedFrame(Embedded(frame.source, frame.time, None, vector), digest)


def keeping_lists(
    items: Iterable[KeyedFrame | EndOfFile | Item], cache: VectorCache | None
) -> Iterator[Embedded | Decoded | Item]:
    """Passes everything on but this module's own marks."""
    listed, has_fault = bytearray(), False
    for item in items:
        if isinstance(item, EndOfFile):
            if cache and item.key and listed and not has_fault:
                cache.put_bytes(item.key, bytes(listed))
            listed, has_fault = bytearray(), False
        elif isinstance(item, KeyedFrame):
            listed += _FRAME.pack(item.image.time, item.digest)
            yield item.image
        else:
            if isinstance(item, EndOfVideo) and cache:
                listed += _FRAME.pack(item.time, b"")
            # An error row that has no time and comes before any frame is a photo's, or leaves no list.
            has_fault |= isinstance(item, Row) and (item.time is not None or bool(listed))
            yield item


def _key_of(digest: bytes) -> str:
    return f"frame {digest.hex()}"
