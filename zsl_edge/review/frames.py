"""The frames of rows, found again in their video files."""

import math
from collections.abc import Generator

import av
from PIL import Image

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.media.video.files import open_video
from zsl_runtime.media.video.pictures import picture_of
from zsl_runtime.media.video.reader import Reader
from zsl_runtime.media.video.stills import still_at

# Key frames are seldom closer than this, so decoding on costs less than seeking.
_NEAR_SECONDS = 2.5
_ROUNDING_SECONDS = 0.001


class FrameFinder:
    """As `still_at`, but frames that are asked for in order are decoded in one pass."""

    def __init__(self) -> None:
        self._path, self._shown = "", -math.inf
        self._frames: Generator[tuple[float, av.VideoFrame, Reader], None, None]

    def at(self, path: str, time: float) -> Image.Image:
        if path != self._path or not _ROUNDING_SECONDS < time - self._shown < _NEAR_SECONDS:
            self._path, self._frames = path, _frames_near(path, time)
        for shown, frame, reader in self._frames:
            self._shown = shown
            if shown >= time - _ROUNDING_SECONDS:
                return picture_of(frame, reader.aspect)
        return still_at(path, time)  # the last frame


def _frames_near(path: str, time: float) -> Generator[tuple[float, av.VideoFrame, Reader], None, None]:
    try:
        with open_video(path) as container:
            reader = Reader(container)
            yield from ((shown, frame, reader) for shown, frame in reader.frames_near(time))
    except (av.FFmpegError, OSError, ZslError) as error:
        raise ImageError(f"cannot read the video: {error}") from error
