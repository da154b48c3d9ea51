"""One camera for a whole run: its thread decodes, hands over the newest frame if asked, and reconnects."""

import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

import av

from zsl_runtime.core.errors import VideoError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import CameraTally, Failure, Feed, Picture
from zsl_runtime.media.video.addresses import location
from zsl_runtime.media.video.connection import Connection
from zsl_runtime.media.video.hls import Replays
from zsl_runtime.media.video.pictures import Frame
from zsl_runtime.media.video.sampler import LiveSampler
from zsl_runtime.media.video.watchdog import FreezeCheck

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 8.0
_LONGEST_WAIT_SECONDS, _FRESH_SHARE, _SMOOTHING = 0.05, 0.25, 8
_STEADY_SECONDS = 5.0  # a camera that hangs up sooner keeps its back-off
_MOST_DUE = 1000


class Camera:
    def __init__(
        self,
        feed: Feed,
        fps: float,
        started: float,
        wake: threading.Event,
        on_item: Callable[[Picture | Failure], None],
    ) -> None:
        """`on_item` is called on the camera's thread, in order. `wake` is set whenever there is news.

        It gets each frame that was asked for, each outage, and the last frame before an outage or the end.
        """
        self._feed, self._started, self._wake, self._on_item = feed, started, wake, on_item
        self._poll_fps = fps if feed.polls else None
        self.tally, self.is_asked = CameraTally(), False
        self._sampler = LiveSampler(fps)
        self._due = deque[float](maxlen=_MOST_DUE)  # the arrivals of sampled packets that are not decoded yet
        self._frames_wanted = self._frames_taken = 0
        self._lock = threading.Lock()
        self._newest: Picture | None = None
        self._decoded_at = started
        self._decodes_until = 0.0  # in the frames' time, if packets wait
        self._frame_seconds = _LONGEST_WAIT_SECONDS  # the usual time between frames
        self._is_down = False
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._connection: Connection | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="zsl-edge-camera", daemon=True)
        self._thread.start()

    @property
    def is_finished(self) -> bool:
        return not self._thread.is_alive()

    def ask(self, can_wait: bool) -> bool:
        """Whether a frame is due. If so, `is_asked` holds until `on_item` has had the newest."""
        with self._lock:
            if (
                self.is_asked
                or not (self._newest and self._connection)
                or (can_wait and self._next_is_near())
            ):
                return False
            self.is_asked = True
            self._connection.interrupt()
            return True

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if self._connection:
            self._connection.close()
        self._thread.join()
        self._count_dropped()

    def _next_is_near(self) -> bool:
        """Whether the next frame is so near that a short wait gives a fresher one than that on offer."""
        since = (time.monotonic() - self._decoded_at) / self._frame_seconds
        return self._frame_seconds < _LONGEST_WAIT_SECONDS and _FRESH_SHARE < since < 1

    def _run(self) -> None:
        try:
            where = self._feed.address if self._feed.is_recording else location(self._feed.address)
        except ZslError as error:
            self._report(str(error))
            return
        replays, freeze = Replays(), FreezeCheck()
        while True:
            with self._lock:
                if self._closed.is_set():
                    return
                self._connection = Connection(
                    where,
                    replays,
                    self._frames_wanted > 0,
                    self._on_packet,
                    self._poll_fps,
                    self._feed.verify,
                    dict(self._feed.headers),
                )
            try:
                for frame, arrived in self._connection.frames(self._answer):
                    if not self._connection.is_file:
                        freeze.check(frame, arrived)
                    self._offer(frame, arrived, self._connection)
                self._hand_over()
                return
            except Exception as error:  # any other's text may hold the address
                self._report(
                    str(error) if isinstance(error, VideoError) else f"it failed with {type(error).__name__}"
                )
                if self._connection.is_file:
                    return
            finally:
                self._connection.close()
            self._closed.wait(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)

    def _on_packet(self, arrived: float, is_key: bool = False) -> bool:
        """Whether decoding can skip it. A frame that still waits for the model is to be replaced by it."""
        with self._lock:
            if self._sampler.takes(arrived, is_key):
                self._due.append(arrived)
                self._frames_wanted += 1
            return self._sampler.can_skip(arrived, is_wanted=bool(self._due or self._newest))

    def _answer(self, is_idle: bool) -> None:
        """While packets wait, decoding gets half of this thread's time, so that the frames stay fresh."""
        if (
            self.is_asked
            and self._newest
            and (is_idle or (self._newest.origin.time or 0) >= self._decodes_until)
        ):
            self._hand_over()

    def _hand_over(self) -> None:
        with self._lock:
            if self._closed.is_set() or not (frame := self._newest):
                return
            self._newest, self.is_asked = None, True
            self._frames_taken += 1
            self._count_dropped()
        began = time.monotonic()
        self._on_item(frame)
        self._decodes_until = (frame.origin.time or 0) + 2 * (time.monotonic() - began)
        self.is_asked = False
        self._wake.set()

    def _count_dropped(self) -> None:
        self.tally.dropped = max(0, self._frames_wanted - self._frames_taken)

    def _offer(self, frame: av.VideoFrame | bytes, arrived: float, connection: Connection) -> None:
        self.tally.reconnections += self._is_down
        self._is_down, self.tally.fault = False, None
        if arrived - connection.opened > _STEADY_SECONDS:
            self._retry_seconds = FIRST_RETRY_SECONDS
        now = time.monotonic()
        self._frame_seconds += (now - self._decoded_at - self._frame_seconds) / _SMOOTHING
        self._decoded_at = now
        is_due = isinstance(frame, bytes)
        with self._lock:
            while self._due and self._due[0] <= arrived:
                is_due = True
                self._due.popleft()
            if is_due or self._newest:
                content = frame if isinstance(frame, bytes) else Frame(frame, connection.aspect)
                self._newest = Picture(self._origin(arrived), content)
                self._wake.set()

    def _report(self, cause: str) -> None:
        if self._closed.is_set():
            return
        self.tally.fault = cause
        if not self._is_down:
            self._is_down, outage = True, Failure(self._origin(time.monotonic()), cause)
            self._hand_over()  # it was filmed before the outage, and goes before its row
            self._on_item(outage)

    def _origin(self, moment: float) -> Origin:
        return Origin(self._feed.name, round(moment - self._started, 3), _utc(moment))


def _utc(moment: float) -> str:
    """Asks the wall clock each time: a box without a battery sets it some time after it boots."""
    when = datetime.now(timezone.utc) - timedelta(seconds=time.monotonic() - moment)
    return when.isoformat(timespec="milliseconds")
