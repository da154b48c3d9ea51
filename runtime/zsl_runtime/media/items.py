"""What files, folders and cameras give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.origin import Origin
from zsl_runtime.media.region import Region

LiveFrame = bytes | Callable[[], Image.Image]  # the content of a camera's `Picture`


@dataclass(frozen=True)
class Picture:
    """A file's path or bytes, an image in memory, or a frame.

    Whether a path holds a video is settled when it is read. A frame is a function that converts it to
    upright RGB on demand, or raises `ImageError`.
    """

    origin: Origin
    content: str | bytes | Image.Image | NDArray[Any] | Callable[[], Image.Image]
    regions: tuple[Region, ...] = ()  # each gets a vector, in place of the whole picture


@dataclass(frozen=True)
class Still:
    """One frame of a video file, as a `Picture`'s content."""

    path: str
    time: float

    def __call__(self) -> Image.Image:
        from zsl_runtime.media.video.stills import still_at  # PyAV is slow to import

        return still_at(self.path, self.time)


@dataclass(frozen=True)
class Failure:
    """It becomes an error row."""

    origin: Origin
    cause: str


class MisnamedVideo(Failure):
    """Of a file that was read as a photo, and holds a video."""


@dataclass(frozen=True)
class EndOfVideo:
    origin: Origin  # with the time at which it ends
    created: str | None = None  # when it began, by its own record
