"""Several cameras on one model. A camera is asked for a frame only when a core is free, so none queues."""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future

from zsl_runtime.core.heartbeat import Heartbeat
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import EndOfVideo, Failure, Feed, Picture
from zsl_runtime.media.video.camera import Camera
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.views import CameraViews, View

_STOP_CHECK_SECONDS = 0.1
_STUCK_SECONDS = 60
# A gap lasts this long, and several times as long as a camera's recent frames have been apart. So a model
# or a reader that is always slow lowers the rate, and does not end an event at every frame.
GAP_SECONDS, _GAP_FACTOR, _RECENT_FRAMES = 5.0, 3, 5


class _WatchedCamera:
    """One camera's frames, from when they are asked for until they are handed on."""

    def __init__(
        self, embedder: Embedder, views: Sequence[View], started: float, wake: threading.Event
    ) -> None:
        self._views, self._wake = CameraViews(embedder, views, wake), wake
        self.views = views  # the first, which later ones equal
        self._working: deque[tuple[Batch, Future[None]]] = deque()
        self._asked = self._begun = time.monotonic()
        self._spacings = deque[float](maxlen=_RECENT_FRAMES)
        self._usual_seconds = self._interval = 1 / self._views.fps if self._views.fps else 0
        self._last_frame: Origin | None = None
        self._has_gap = False
        self.camera = Camera(views[0].feed, self._views.fps, started, wake, self._begin)

    @property
    def under_way(self) -> int:
        return (self.camera.is_asked and not self.camera.is_finished) + len(self._working)

    def use(self, views: Sequence[View]) -> None:
        self._views.use(views)

    @property
    def is_stuck(self) -> bool:
        """Whether the encoder has held on to its latest frame. A camera that is down is not stuck."""
        return bool(self._working) and time.monotonic() - self._begun > _STUCK_SECONDS

    def ask(self, can_wait: bool) -> bool:
        """Whether a frame was due, and is now under way."""
        self._look_for_gap()
        return self.camera.ask(can_wait)

    def ready(self, can_wait: bool = False) -> Iterator[Batch]:
        """The frames that are done, oldest first. With `can_wait`, all of them."""
        tally = self.camera.tally
        while self._working and (can_wait or self._working[0][1].done()):
            items, encoding = self._working.popleft()
            encoding.result()
            parts = [item for item in self._views.complete(items) if not isinstance(item, EndOfVideo)]
            tally.gaps += len(items) - len(parts)
            tally.classified += any(isinstance(part, Part) for part in parts)
            tally.reused += all(isinstance(part, Part) and part.is_reused for part in parts)
            yield from self._views.released()
        yield from self._views.released(can_wait)

    def end_if_played(self) -> None:
        """Once a recording is over, its last frame must not stand for the rest of a run that goes on."""
        if self.views[0].feed.polls and self.camera.is_finished and self._last_frame and not self._working:
            self._views.complete([EndOfVideo(self._last_frame)])
            self._last_frame = None

    def _look_for_gap(self) -> None:
        unwatched, self._asked = time.monotonic() - self._asked, time.monotonic()
        if unwatched > max(GAP_SECONDS, _GAP_FACTOR * self._usual_seconds):
            self._has_gap = True

    def _begin(self, item: Picture | Failure) -> None:
        """On the camera's thread. After a gap, the video before it is ended first."""
        self._look_for_gap()  # the frame before an outage comes unasked
        last, frame = self._last_frame, item.origin if isinstance(item, Picture) else None
        if last and frame:
            self._spacings.append((frame.time or 0) - (last.time or 0))
            self._usual_seconds = max(self._interval, *self._spacings)
        ends = [EndOfVideo(last)] if last and frame and self._has_gap else []
        self._last_frame, self._has_gap = frame, False
        try:
            parts, encoding = self._views.begin(item)
        except Exception as error:  # the consumer raises it
            parts, encoding = [], Future()
            encoding.set_exception(error)
        self._begun = time.monotonic()
        self._working.append(([*ends, *parts], encoding))
        encoding.add_done_callback(lambda _: self._wake.set())


def watch(
    embedder: Embedder, views: Sequence[View], options: RunOptions, stats: Stats
) -> Generator[Batch, None, None]:
    """Frames as they are ready, each camera's in order, until the duration is over or the run is stopped.

    A camera is received and decoded once, however many views it has. An empty list comes before each wait,
    for a reader that has other things to hand on. At that point the reader may also change `views`. A camera
    whose views stay equal stays connected. Any other is closed, and gives no more frames of the old ones.
    """
    embedder.batcher.encoder()  # before the first frame waits for it
    cores, started, wake = allowed_cores(), time.monotonic(), options.wake
    deadline = started + (options.duration or math.inf)
    most_each = max(1, cores // 2)  # decoding needs cores too, and frames would age while they compete
    heartbeat = Heartbeat()
    queue: list[_WatchedCamera] = []  # the camera that has waited longest comes first
    followed: list[View] = []

    def follow_views() -> None:
        followed[:], by_feed = views, defaultdict[Feed, list[View]](list)
        for view in views:
            by_feed[view.feed].append(view)
        for watched in list(queue):
            if by_feed.get(feed := watched.views[0].feed) == watched.views:
                watched.use(by_feed.pop(feed))
            else:
                queue.remove(watched)
                watched.camera.close()
        for feed, its_views in by_feed.items():
            queue.append(_WatchedCamera(embedder, its_views, started, wake))
            stats.cameras[feed.name] = queue[-1].camera.tally

    try:
        while True:
            if list(map(id, views)) != list(map(id, followed)):
                follow_views()
            if time.monotonic() >= deadline or options.is_stopped:
                break
            wake.clear()
            for watched in queue:
                yield from watched.ready()
            for watched in list(queue):
                has_room = watched.under_way < most_each and sum(one.under_way for one in queue) < cores
                if has_room and watched.ask(can_wait=len(queue) <= cores):
                    queue.remove(watched)
                    queue.append(watched)
            if all(watched.camera.is_finished for watched in queue):
                break
            for watched in queue:
                watched.end_if_played()
            if not any(watched.is_stuck for watched in queue):
                heartbeat.beat()
            yield []
            wake.wait(_STOP_CHECK_SECONDS)
    finally:
        for watched in queue:
            watched.camera.close()
    for watched in queue:
        yield from watched.ready(can_wait=True)
