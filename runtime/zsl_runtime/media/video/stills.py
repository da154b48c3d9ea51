"""One frame of a video file, found again by its row's time."""

import av
from PIL import Image

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.media.video.files import open_video
from zsl_runtime.media.video.pictures import picture_of
from zsl_runtime.media.video.reader import Reader

_ROUNDING_SECONDS = 0.001


def still_at(path: str, time: float) -> Image.Image:
    """The first frame from `time` on, or else the last. Raises `ImageError` if there is none."""
    try:
        with open_video(path) as container:
            reader, frame = Reader(container), None
            for shown, frame in reader.frames_near(time):  # noqa: B007
                if shown >= time - _ROUNDING_SECONDS:
                    break
            if frame:
                return picture_of(frame, reader.aspect)
    except (av.FFmpegError, OSError, ZslError) as error:
        raise ImageError(f"cannot read the video: {error}") from error
    raise ImageError("the video has no such frame")
