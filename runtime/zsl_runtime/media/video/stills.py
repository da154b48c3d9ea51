"""Frames of video files, found again by their rows' times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PIL import Image

from zsl_runtime.core.errors import ImageError

_ROUNDING_SECONDS = 0.001


@dataclass(frozen=True)
class Still:
    """One frame of a video file. Called, it gives its picture, so it can be a `Picture`'s content."""

    path: str
    time: float

    def __call__(self) -> Image.Image:
        return FrameFinder().at(self.path, self.time)


class FrameFinder:
    """Frames that are asked for in order are decoded in one pass."""

    def __init__(self) -> None:
        self._frames: Iterator[tuple[float, Callable[[], Image.Image], float]] = iter(())
        self._path, self._shown, self._reach = "", 0.0, 0.0  # where `_frames` stands
        self._latest: tuple[tuple[str, float], Image.Image] | None = None  # each region asks for it

    def at(self, path: str, time: float) -> Image.Image:
        """The first frame from `time` on, or else the last. Raises `ImageError` if there is none."""
        if not self._latest or self._latest[0] != (path, time):
            self._latest = (path, time), self._find(path, time)
        return self._latest[1]

    def _find(self, path: str, time: float) -> Image.Image:
        from zsl_runtime.media.video.files import frames_near  # PyAV is slow to import

        goes_on = path == self._path and _ROUNDING_SECONDS < time - self._shown < self._reach
        if not goes_on:
            self._path, self._frames = path, frames_near(path, time)
        frame = None
        for self._shown, frame, self._reach in self._frames:  # noqa: B007, B020
            if self._shown >= time - _ROUNDING_SECONDS:
                break
        if frame:
            return frame()
        if not goes_on:
            raise ImageError("the video has no such frame")
        self._path = ""  # its last frame has gone by
        return self._find(path, time)
