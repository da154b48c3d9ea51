"""One frame of a video file, found again by its row's time."""

import av
from PIL import Image

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.media.video.files import open_video
from zsl_runtime.media.video.pictures import picture_of
from zsl_runtime.media.video.tracks import pixel_aspect, video_track

_ROUNDING_SECONDS = 0.001


def still_at(path: str, time: float) -> Image.Image:
    """The first frame from `time` on, or else the last. Raises `ImageError` if there is none."""
    try:
        with open_video(path) as container:
            track = video_track(container)
            wanted = time + max(0, container.start_time or 0) / av.time_base
            container.seek(round(wanted * av.time_base))
            frame = None
            for frame in container.decode(track):
                if frame.time is None or frame.time >= wanted - _ROUNDING_SECONDS:
                    break
            if frame:
                return picture_of(frame, pixel_aspect(track))
    except (av.FFmpegError, OSError, ZslError) as error:
        raise ImageError(f"cannot read the video: {error}") from error
    raise ImageError("the video has no such frame")
