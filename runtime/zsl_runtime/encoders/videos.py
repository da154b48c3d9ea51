"""Video files to their frames, through the cache.

A frame's vector is kept under a digest of its pixels, so it is right whatever happens to the file, and
serves a run that was killed halfway. A file that was read to its end, unchanged and without a fault, also
leaves the list of its frames. With that list it need not be decoded again.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from zsl_runtime.cache.file_content import FileVersion
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.keys import FRAME_PREFIX, frame_key, video_key
from zsl_runtime.media.formats import holds_video
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.region import Region

_FRAME = struct.Struct("<d16s")  # its time and its digest. The last has the time of the video's end.


@dataclass(frozen=True)
class _CleanEnd(EndOfVideo):
    key: str  # under which the list of its frames is to be kept


class VideoReader:
    """For one run: `expand` goes before the embedder, and `note` sees all that comes out of it."""

    def __init__(self, fps: float, region: Region | None, embedder: Embedder) -> None:
        self._fps, self._region, self._cache, self._cached = fps, region, embedder.cache, embedder.cached
        self._listed: bytearray | None = bytearray()  # None after a fault

    def expand(
        self, items: Iterable[Picture | Failure]
    ) -> Iterator[Picture | Embedded | Failure | EndOfVideo]:
        for item in items:
            if isinstance(item, Picture) and isinstance(item.content, str) and holds_video(item.content):
                yield from self._frames(item.content)
            else:
                yield item

    def note(self, item: Embedded | Failure | EndOfVideo) -> None:
        if not self._cache or item.origin.time is None:
            return
        if isinstance(item, EndOfVideo):
            if isinstance(item, _CleanEnd) and self._listed:
                self._cache.put_bytes(item.key, bytes(self._listed + _FRAME.pack(item.origin.time, b"")))
            self._listed = bytearray()
        elif isinstance(item, Embedded) and item.key and self._listed is not None:
            self._listed += _FRAME.pack(item.origin.time, bytes.fromhex(item.key.removeprefix(FRAME_PREFIX)))
        else:
            self._listed = None

    def _frames(self, path: str) -> Iterator[Picture | Embedded | Failure | EndOfVideo]:
        cache, replayed = self._cache, 0
        version = FileVersion.of(path) if cache else None
        key = video_key(version.digest, self._fps, self._region) if version else None
        if cache and key and (listed := cache.get_bytes(key)):
            *frames, (end, _) = _FRAME.iter_unpack(listed)
            for time, digest in frames:
                if not (frame := self._cached(frame_key(digest.hex()), Origin(path, time))):
                    break  # evicted, or cached without the windows that this run needs
                yield frame
                replayed += 1
            else:
                yield EndOfVideo(Origin(path, end))
                return
        from zsl_runtime.media.video.files import read_video

        ending: list[Failure | EndOfVideo] = []
        for place, item in enumerate(read_video(path, self._fps)):
            if not isinstance(item, Picture):
                ending.append(item)
            elif place >= replayed:
                yield item
        if not any(isinstance(item, EndOfVideo) for item in ending):  # it broke off
            yield EndOfVideo(Origin(path, 0.0))
        is_clean = len(ending) == 1 and isinstance(ending[0], EndOfVideo)
        if key and is_clean and version == FileVersion.of(path):
            ending = [_CleanEnd(ending[0].origin, key)]
        yield from ending
