"""Video files to their frames, through the cache.

A frame's vector is kept under a digest of its pixels, so it is right whatever happens to the file, and
serves a run that was killed halfway. A file that was read to its end, unchanged and without a fault, also
leaves the list of its frames. With that list it need not be decoded again.
"""

import struct
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

from zsl_runtime.cache.file_content import FileVersion
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.keys import FRAME_PREFIX, frame_key, video_key
from zsl_runtime.media.capture_time import time_after
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.formats import holds_video
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.region import Region

_HEADER = struct.Struct("<d32s")  # the time of the video's end, and when it was created
_FRAME = struct.Struct("<d16sII")  # its time, its digest, and the whole frame's size

_Item = Picture | Embedded | Failure | EndOfVideo


@dataclass(frozen=True)
class _CleanEnd(EndOfVideo):
    keys: Sequence[str] = ()  # under which each region's list of frames is to be kept


class VideoReader:
    """For one run: `expand` goes before the embedder, and `note` sees all that comes out of it."""

    def __init__(self, fps: float, regions: tuple[Region, ...], embedder: Embedder) -> None:
        self._fps, self._regions = fps, regions or (None,)
        self._cache, self._preparer = embedder.cache, embedder.preparer()
        self._listed: defaultdict[str | None, bytearray] | None = defaultdict(bytearray)  # None after a fault

    def expand(self, items: Iterable[Picture | Failure]) -> Iterator[_Item]:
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
                header = _HEADER.pack(item.origin.time, (item.created or "").encode())
                for key, frames in zip(item.keys, self._listed.values(), strict=True):
                    self._cache.put_bytes(key, header + frames)
            self._listed = defaultdict(bytearray)
        elif isinstance(item, Embedded) and item.key and item.info and self._listed is not None:
            digest = bytes.fromhex(item.key.removeprefix(FRAME_PREFIX))
            self._listed[item.origin.region] += _FRAME.pack(item.origin.time, digest, *item.info.size)
        else:
            self._listed = None

    def _frames(self, path: str) -> Iterator[_Item]:
        version = FileVersion.of(path) if self._cache else None
        keys = [video_key(version.digest, self._fps, region) for region in self._regions] if version else []
        replayed = yield from self._replay(path, keys)
        if replayed is None:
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
        if (
            keys
            and len(ending) == 1
            and isinstance(ending[0], EndOfVideo)
            and version == FileVersion.of(path)
        ):
            ending = [_CleanEnd(ending[0].origin, ending[0].created, keys)]
        yield from ending

    def _replay(self, path: str, keys: Sequence[str]) -> Generator[Embedded | EndOfVideo, None, int | None]:
        """Returns how many frames the cache had, or None if that was all of them."""
        lists = list(filter(None, map(self._cache.get_bytes, keys))) if self._cache else []
        if len(lists) < len(self._regions):
            return 0
        end, written = _HEADER.unpack_from(lists[0])
        created = written.rstrip(b"\0").decode() or None
        frames = zip(*(_FRAME.iter_unpack(listed[_HEADER.size :]) for listed in lists), strict=True)
        for count, entries in enumerate(frames):
            parts = []
            for region, (time, digest, width, height) in zip(self._regions, entries, strict=True):
                origin, info = (
                    Origin(path, time, taken=time_after(created, time)),
                    PictureInfo((width, height)),
                )
                if not (part := self._preparer.cached(frame_key(digest.hex()), origin, region, info)):
                    return count  # evicted
                parts.append(part)
            yield from parts
        yield EndOfVideo(Origin(path, end), created)
        return None
