"""Several cameras on one model. A frame is picked only when a core is free, so none waits in a queue."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.addresses import public_names
from zsl_runtime.media.video.camera import Camera
from zsl_runtime.media.video.tls import Verify
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.stats import Stats

_STOP_CHECK_SECONDS = 0.1
# A gap lasts this long, and several times as long as a camera's recent frames have been apart. So a model
# or a reader that is always slow lowers the rate, and does not end an event at every frame.
GAP_SECONDS, _GAP_FACTOR, _RECENT_FRAMES = 5.0, 3, 5

_Parts = list[Part | Failure]  # of one frame


class Feed(NamedTuple):
    """A camera, and what turns its frames into vectors."""

    name: str
    address: str
    fps: float
    embed: Callable[[Picture], _Parts]
    polls: bool = False  # whether a photo's address is fetched again and again
    verify: Verify = True
    regions: tuple[Region, ...] = ()


class _Turns:
    """One camera's frames, from when they are taken until they are handed on."""

    def __init__(self, feed: Feed, camera: Camera) -> None:
        self.feed, self.camera = feed, camera
        self.working: deque[tuple[list[EndOfVideo], Future[_Parts]]] = deque()
        self._asked = time.monotonic()
        self._spacings = deque[float](maxlen=_RECENT_FRAMES)
        self._last_frame: Origin | None = None
        self._has_gap = False
        self._in_pixels = {region.name: region for region in feed.regions if not region.in_fractions}
        self._first_sizes: dict[str | None, Size] = {}

    def take(self, pool: ThreadPoolExecutor, can_wait: bool) -> Future[_Parts] | None:
        """Starts work on the newest frame, if one is due. After a gap, the video before it is ended first."""
        unwatched, self._asked = time.monotonic() - self._asked, time.monotonic()
        usual = max([1 / self.feed.fps if self.feed.fps else 0, *self._spacings])
        self._has_gap |= unwatched > max(GAP_SECONDS, _GAP_FACTOR * usual)
        if not (item := self.camera.take(can_wait)):
            return None
        last, frame = self._last_frame, item.origin if isinstance(item, Picture) else None
        if last and frame:
            self._spacings.append((frame.time or 0) - (last.time or 0))
        ends = [EndOfVideo(last)] if last and frame and self._has_gap else []
        self._last_frame, self._has_gap = frame, False
        self.working.append((ends, work := pool.submit(self._embed, item)))
        return work

    def finish(self) -> Batch:
        """The oldest frame that is under way."""
        ends, work = self.working.popleft()
        parts, tally = list(map(self._in_place, work.result())), self.camera.tally
        tally.gaps += len(ends)
        tally.classified += any(isinstance(part, Part) for part in parts)
        tally.reused += bool(parts) and all(isinstance(one, Part) and one.is_reused for one in parts)
        return [*ends, *parts]

    def _embed(self, item: Picture | Failure) -> _Parts:
        return (
            self.feed.embed(replace(item, regions=self.feed.regions)) if isinstance(item, Picture) else [item]
        )

    def _in_place(self, part: Part | Failure) -> Part | Failure:
        """A region in pixels is one of the first picture that it fitted."""
        if isinstance(part, Part) and part.info and (region := self._in_pixels.get(part.origin.region)):
            first, now = self._first_sizes.setdefault(region.name, part.info.size), part.info.size
            if first != now:
                return Failure(
                    replace(part.origin, box=None),
                    f"the picture has changed from {first[0]} x {first[1]} to {now[0]} x {now[1]} pixels, "
                    "so the region would cover another place. Give it as fractions: "
                    + ",".join(f"{value:g}" for value in region.fractions(*first)),
                )
        return part


def watch(
    addresses: Iterable[str],
    embed: Callable[[Picture], _Parts],
    options: RunOptions,
    stats: Stats,
) -> Generator[Batch, None, None]:
    """As `watch_feeds`, for cameras that share the run's rate and regions."""
    feeds = [
        Feed(name, address, options.fps, embed, verify=not options.insecure, regions=options.regions)
        for name, address in public_names(addresses).items()
    ]
    return watch_feeds(feeds, options, stats)


def watch_feeds(feeds: Iterable[Feed], options: RunOptions, stats: Stats) -> Generator[Batch, None, None]:
    """Frames as they are ready, each camera's in order, until the duration is over or the run is stopped.

    An empty list comes before each wait, for a reader that has other things to hand on.
    """
    cores, started, wake = allowed_cores(), time.monotonic(), options.wake
    deadline = started + (options.duration or math.inf)
    most_each = max(1, cores // 2)  # decoding needs cores too, and frames would age while they compete
    queue: list[_Turns] = []  # the camera that has waited longest comes first

    with ThreadPoolExecutor(cores, thread_name_prefix="zsl-edge") as pool, ExitStack() as cameras:
        for feed in feeds:
            camera = Camera(feed.name, feed.address, feed.fps, started, wake, feed.polls, feed.verify)
            queue.append(_Turns(feed, cameras.enter_context(closing(camera))))
            stats.cameras[feed.name] = camera.tally
        while time.monotonic() < deadline and not options.is_stopped:
            wake.clear()
            for turns in queue:
                while turns.working and turns.working[0][1].done():
                    yield turns.finish()
            for turns in list(queue):
                has_room = len(turns.working) < most_each and sum(len(one.working) for one in queue) < cores
                if has_room and (work := turns.take(pool, can_wait=len(queue) <= cores)):
                    work.add_done_callback(lambda _: wake.set())
                    queue.remove(turns)
                    queue.append(turns)
            if all(turns.camera.is_finished and not turns.working for turns in queue):
                break
            yield []
            wake.wait(_STOP_CHECK_SECONDS)
        cameras.close()
        for turns in queue:
            while turns.working:
                yield turns.finish()
