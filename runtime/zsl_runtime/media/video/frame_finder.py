"""The frames of rows, found again in their video files."""

import math
from collections.abc import Iterator

import av
from PIL import Image

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.media.video.containers import format_of
from zsl_runtime.media.video.files import open_video
from zsl_runtime.media.video.pictures import picture_of
from zsl_runtime.media.video.reader import Reader
from zsl_runtime.media.video.stills import still_at

# Key frames are seldom closer than this, so decoding on costs less than seeking.
_NEAR_SECONDS = 2.5
_ROUNDING_SECONDS = 0.001

_Frames = Iterator[tuple[float, av.VideoFrame, Reader, float]]


class FrameFinder:
    """As `still_at`, but frames that are asked for in order are decoded in one pass."""

    def __init__(self) -> None:
        self._path, self._shown, self._reach = "", 0.0, 0.0
        self._frames: _Frames = iter(())
        self._latest: tuple[tuple[str, float], Image.Image] | None = None  # each region asks for it

    def at(self, path: str, time: float) -> Image.Image:
        if not self._latest or self._latest[0] != (path, time):
            self._latest = (path, time), self._find(path, time)
        return self._latest[1]

    def _find(self, path: str, time: float) -> Image.Image:
        if path != self._path or not _ROUNDING_SECONDS < time - self._shown < self._reach:
            self._path, self._frames = path, _frames_near(path, time)
        for shown, frame, reader, reach in self._frames:
            self._shown, self._reach = shown, reach
            if shown >= time - _ROUNDING_SECONDS:
                return picture_of(frame, reader.aspect)
        return still_at(path, time)  # the last frame


def _frames_near(path: str, time: float) -> _Frames:
    """Each with how many seconds ahead it pays to decode on."""
    try:
        with open_video(path) as container:
            # Without an index, each seek would read the file from its start.
            reader, reach = Reader(container), _NEAR_SECONDS if format_of(container).has_index else math.inf
            yield from ((shown, frame, reader, reach) for shown, frame in reader.frames_near(time))
    except (av.FFmpegError, OSError, ZslError) as error:
        raise ImageError(f"cannot read the video: {error}") from error
