"""Several cameras on one model. A frame is picked only when a core is free, so none waits in a queue."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.video.addresses import public_names
from zsl_runtime.media.video.camera import Camera
from zsl_runtime.media.video.tls import Verify
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.stats import Stats

_STOP_CHECK_SECONDS = 0.1

_Parts = list[Embedded | Failure]  # of one frame


class Feed(NamedTuple):
    """A camera, and what turns its frames into vectors."""

    name: str
    address: str
    fps: float
    embed: Callable[[Picture], _Parts]
    polls: bool = False  # whether a photo's address is fetched again and again
    verify: Verify = True


def watch(
    addresses: Iterable[str],
    embed: Callable[[Picture], _Parts],
    options: RunOptions,
    stats: Stats,
) -> Generator[_Parts, None, None]:
    """As `watch_feeds`, for cameras that share the run's rate and regions."""

    def embed_regions(frame: Picture) -> _Parts:
        return embed(replace(frame, regions=options.regions))

    named = public_names(addresses).items()
    return watch_feeds([Feed(*camera, options.fps, embed_regions) for camera in named], options, stats)


def watch_feeds(feeds: Iterable[Feed], options: RunOptions, stats: Stats) -> Generator[_Parts, None, None]:
    """Frames as they are ready, each camera's in order, until the duration is over or the run is stopped.

    An empty list comes before each wait, for a reader that has other things to hand on.
    """
    cores, started, wake = allowed_cores(), time.monotonic(), options.wake
    deadline = started + (options.duration or math.inf)
    most_each = max(1, cores // 2)  # decoding needs cores too, and frames would age while they compete
    turns: dict[Camera, Feed] = {}  # the one that has waited longest comes first
    working = defaultdict[Camera, deque[Future[_Parts]]](deque)

    def work(feed: Feed, item: Picture | Failure) -> _Parts:
        return feed.embed(item) if isinstance(item, Picture) else [item]

    def finish(camera: Camera) -> _Parts:
        parts = working[camera].popleft().result()
        camera.tally.classified += any(isinstance(part, Embedded) for part in parts)
        camera.tally.reused += bool(parts) and all(
            isinstance(one, Embedded) and one.is_reused for one in parts
        )
        return parts

    with ThreadPoolExecutor(cores, thread_name_prefix="zsl-edge") as pool, ExitStack() as cameras:
        for feed in feeds:
            camera = Camera(feed.name, feed.address, feed.fps, started, wake, feed.polls)
            turns[cameras.enter_context(closing(camera))], stats.cameras[feed.name] = feed, camera.tally
        while time.monotonic() < deadline and not options.is_stopped:
            wake.clear()
            for camera, results in working.items():
                while results and results[0].done():
                    yield finish(camera)
            for camera, feed in list(turns.items()):
                has_room = len(working[camera]) < most_each and sum(map(len, working.values())) < cores
                if has_room and (item := camera.take(can_wait=len(turns) <= cores)):
                    working[camera].append(pool.submit(work, feed, item))
                    working[camera][-1].add_done_callback(lambda _: wake.set())
                    turns[camera] = turns.pop(camera)
            if not any(working.values()) and all(camera.is_finished for camera in turns):
                break
            yield []
            wake.wait(_STOP_CHECK_SECONDS)
        cameras.close()
        for camera, results in working.items():
            while results:
                yield finish(camera)
