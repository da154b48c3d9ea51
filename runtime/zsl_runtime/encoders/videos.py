"""Video files to their frames, through the cache.

A frame's vector is kept under a digest of its pixels, so it is right whatever happens to the file, and
serves a run that was killed halfway. A file that was read to its end, unchanged and without a fault, also
leaves the list of its frames. With that list it need not be decoded again. A frame that reuses an earlier
one's result is listed with that one's digest. A close look is listed beside its frame.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile

from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.close_looks import CloseLooks
from zsl_runtime.encoders.embedding import EmbeddingRun
from zsl_runtime.encoders.image_cache import FRAME_PREFIX, frame_key, video_key
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.reuse import FirstSizes, Reuse, frame_parts
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.capture_time import time_after
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.formats import has_image_ending, holds_video
from zsl_runtime.media.items import EndOfVideo, Failure, MisnamedVideo, Picture
from zsl_runtime.media.region import Region

_HEADER = struct.Struct("<d32s")  # the time of the video's end, and when it was created
# Its time and digest, the whole frame's size, and its close look's digest and box, or else zeros.
_FRAME = struct.Struct("<d16sII16s4f")


Result = Part | Failure | EndOfVideo


@dataclass(frozen=True)
class _CleanEnd(EndOfVideo):
    keys: Sequence[str] = ()  # under which each region's list of frames is to be kept


class FileReader:
    """Embeds one run's photos and video files, in order."""

    def __init__(
        self,
        run: EmbeddingRun,
        fps: float,
        regions: tuple[Region, ...],
        reuse: bool,
        motion: bool,
        is_stopped: Callable[[], bool],
    ) -> None:
        self._run, self._fps, self._reuse, self._is_stopped = run, fps, reuse, is_stopped
        self._motion = motion
        self._given_regions, self._regions = regions, regions or (None,)
        self._cache, self._preparer = run.preparer.cache, run.preparer
        self._listed: defaultdict[str | None, bytearray] | None = defaultdict(bytearray)  # None after a fault
        self._earlier, self._first_sizes = Reuse(), FirstSizes()

    def embed(
        self, items: Iterable[Picture | Failure | EndOfVideo], stats: Stats
    ) -> Generator[list[Result], None, None]:
        return self._embed((one for item in items for one in self._expanded(item)), stats)

    def _expanded(self, item: Picture | Failure | EndOfVideo) -> Iterable[Picture | Result]:
        """A file that is named as a photo is not opened here, on the one thread that every file passes."""
        if not isinstance(item, Picture):
            return [item]
        if isinstance(path := item.content, str) and not has_image_ending(path) and holds_video(path):
            return self._frames(path)
        return [
            replace(item, regions=self._given_regions) if self._given_regions and not item.regions else item
        ]

    def _embed(self, items: Iterable[Picture | Result], stats: Stats) -> Generator[list[Result], None, None]:
        wanted: Iterable[Picture | Result] = takewhile(lambda _: not self._is_stopped(), items)
        batches: Generator[list[Result], None, None] = self._run.embed(wanted, stats)
        with closing(batches):
            for batch in batches:
                results: list[Result] = []
                for item in batch:
                    if isinstance(item, MisnamedVideo):
                        yield results
                        yield from self._embed(self._frames(str(item.origin.source)), stats)
                        results = []
                    else:
                        results.append(item if item.origin.time is None else self._completed(item))
                yield results

    def _completed(self, item: Result) -> Result:
        if isinstance(item, EndOfVideo):
            self._first_sizes = FirstSizes()
        else:
            item = self._first_sizes.checked(self._earlier.completed(item))
        self._list(item)
        return item

    def _list(self, item: Result) -> None:
        if not self._cache:
            return
        if isinstance(item, EndOfVideo):
            if isinstance(item, _CleanEnd) and self._listed:
                header = _HEADER.pack(item.origin.time, (item.created or "").encode())
                for key, frames in zip(item.keys, self._listed.values(), strict=True):
                    self._cache.put_bytes(key, header + frames)
            self._listed = defaultdict(bytearray)
        elif isinstance(item, Part) and item.key and item.info and self._listed is not None:
            box = (item.closer and item.closer.origin.box) or (0, 0, 0, 0)
            frame = item.origin.time, _digest(item), *item.info.size, _digest(item.closer), *box
            self._listed[item.origin.region] += _FRAME.pack(*frame)
        else:
            self._listed = None

    def _frames(self, path: str) -> Iterator[Result]:
        version = self._cache.videos.version_of(path) if self._cache else None
        keys = (
            [
                video_key(version.digest, self._fps, region, self._reuse, self._motion)
                for region in self._regions
            ]
            if version
            else []
        )
        replayed = yield from self._replay(path, keys)
        if replayed is None:
            return
        ending: list[Failure | EndOfVideo] = []
        # Frames that were replayed are compared too, so that the same ones are reused whatever was cached.
        for place, parts in enumerate(self._compared(path, ending)):
            if place >= replayed:
                yield from parts
        if not any(isinstance(item, EndOfVideo) for item in ending):  # it broke off
            yield EndOfVideo(Origin(path, 0.0))
        if (
            self._cache
            and keys
            and len(ending) == 1
            and isinstance(ending[0], EndOfVideo)
            and version == self._cache.videos.version_of(path)
        ):
            ending = [_CleanEnd(ending[0].origin, ending[0].created, keys)]
        yield from ending

    def _compared(self, path: str, ending: list[Failure | EndOfVideo]) -> Iterator[list[Part | Failure]]:
        """The regions of each sampled frame. What follows the last is added to `ending`."""
        from zsl_runtime.media.video.files import read_video

        def pictures() -> Iterator[Picture]:
            for item in read_video(path, self._fps):
                if isinstance(item, Picture):
                    yield replace(item, regions=self._given_regions)
                else:
                    ending.append(item)

        recipe = self._preparer.recipe
        earlier, close_looks = Reuse(), CloseLooks(recipe)
        with closing(map_in_order(lambda frame: (frame, frame_parts(frame, recipe)), pictures())) as frames:
            for frame, parts in frames:
                for part in parts:
                    if self._reuse:
                        earlier.compared(part)
                    if self._motion:
                        close_looks.add(part, frame)
                yield parts

    def _replay(self, path: str, keys: Sequence[str]) -> Generator[Part | EndOfVideo, None, int | None]:
        """Returns how many frames the cache had, or None if that was all of them."""
        lists = list(filter(None, map(self._cache.get_bytes, keys))) if self._cache else []
        if len(lists) < len(self._regions):
            return 0
        end, written = _HEADER.unpack_from(lists[0])
        created = written.rstrip(b"\0").decode() or None
        frames = zip(*(_FRAME.iter_unpack(listed[_HEADER.size :]) for listed in lists), strict=True)
        for count, entries in enumerate(frames):
            parts = []
            for region, entry in zip(self._regions, entries, strict=True):
                time, digest, width, height, closer, *box = entry
                origin = Origin(path, time, taken=time_after(created, time))
                info = PictureInfo((width, height))
                preparer = self._preparer.exact if any(closer) else self._preparer
                if not (part := preparer.cached(frame_key(digest.hex()), origin, region, info)):
                    return count  # evicted
                if any(closer):
                    part.closer = preparer.cached(frame_key(closer.hex()), origin, Region(*box), info)
                    if not part.closer:
                        return count
                parts.append(part)
            yield from parts
        yield EndOfVideo(Origin(path, end), created)
        return None


def _digest(part: Part | None) -> bytes:
    return bytes.fromhex(part.key.removeprefix(FRAME_PREFIX)) if part and part.key else b""
