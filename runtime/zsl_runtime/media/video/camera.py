"""One camera for a whole run: it decodes, offers its newest frame, and reconnects."""

import threading
import time
from collections import deque
from datetime import datetime, timedelta, timezone

import av

from zsl_runtime.core.errors import VideoError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.video.addresses import location
from zsl_runtime.media.video.connection import Connection
from zsl_runtime.media.video.hls import Replays
from zsl_runtime.media.video.pictures import Frame
from zsl_runtime.media.video.sampler import LiveSampler
from zsl_runtime.media.video.tally import CameraTally
from zsl_runtime.media.video.tls import Verify
from zsl_runtime.media.video.watchdog import FreezeCheck

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 8.0
_LONGEST_WAIT_SECONDS, _FRESH_SHARE, _SMOOTHING = 0.05, 0.25, 8
_STEADY_SECONDS = 5.0  # a camera that hangs up sooner keeps its back-off
_MOST_DUE = 1000


class Camera:
    def __init__(
        self,
        name: str,
        address: str,
        fps: float,
        started: float,
        wake: threading.Event,
        polls: bool = False,
        verify: Verify = True,
    ) -> None:
        """If it `polls`, a photo's address is fetched at `fps`, and no reply makes it give up."""
        self._poll_fps, self._verify = fps if polls else None, verify
        self.tally = CameraTally()
        self._name, self._address, self._started, self._wake = name, address, started, wake
        self._sampler = LiveSampler(fps)
        self._due = deque[float](maxlen=_MOST_DUE)  # the arrivals of sampled packets that are not decoded yet
        self._frames_wanted = self._frames_taken = 0
        self._lock = threading.Lock()
        self._waiting: deque[Picture | Failure] = deque()
        self._newest: Picture | None = None
        self._decoded_at = started
        self._frame_seconds = _LONGEST_WAIT_SECONDS  # the usual time between frames
        self._is_down = False
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._connection: Connection | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="zsl-edge-camera", daemon=True)
        self._thread.start()

    @property
    def is_finished(self) -> bool:
        return not (self._thread.is_alive() or self._waiting or self._newest)

    def take(self, can_wait: bool) -> Picture | Failure | None:
        """What an outage left waiting, else the newest frame if one is due."""
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            if can_wait and self._next_is_near():
                return None
            frame, self._newest = self._newest, None
            self._frames_taken += frame is not None
            self._count_dropped()
            return frame

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if self._connection:
            self._connection.close()
        self._thread.join()
        self._count_dropped()

    def _next_is_near(self) -> bool:
        """Then a short wait gives a fresher frame than the one on offer."""
        since = (time.monotonic() - self._decoded_at) / self._frame_seconds
        return self._frame_seconds < _LONGEST_WAIT_SECONDS and _FRESH_SHARE < since < 1

    def _run(self) -> None:
        try:
            where = location(self._address)
        except ZslError as error:
            self._report(str(error))
            return
        replays, freeze = Replays(), FreezeCheck()
        while True:
            with self._lock:
                if self._closed.is_set():
                    return
                self._connection = Connection(
                    where, replays, self._frames_wanted > 0, self._on_packet, self._poll_fps, self._verify
                )
            try:
                for frame, arrived in self._connection.frames():
                    if not self._connection.is_file:
                        freeze.check(frame, arrived)
                    self._offer(frame, arrived, self._connection)
                return
            except VideoError as error:
                self._report(str(error))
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
        self.tally.fault = cause
        if self._is_down:
            return
        self._is_down, now = True, time.monotonic()
        with self._lock:
            if self._newest:  # it was filmed before the outage, and goes before its row
                self._waiting.append(self._newest)
                self._frames_taken += 1
            self._newest = None
            self._waiting.append(Failure(self._origin(now), cause))
        self._wake.set()

    def _origin(self, moment: float) -> Origin:
        return Origin(self._name, round(moment - self._started, 3), _utc(moment))


def _utc(moment: float) -> str:
    """Asks the wall clock each time: a box without a battery sets it some time after it boots."""
    when = datetime.now(timezone.utc) - timedelta(seconds=time.monotonic() - moment)
    return when.isoformat(timespec="milliseconds")
