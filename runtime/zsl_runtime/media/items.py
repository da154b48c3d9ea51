"""What files, folders and cameras give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.origin import Origin


@dataclass(frozen=True)
class Picture:
    """A file's path or bytes, an image in memory, or a frame.

    Whether a path holds a video is settled when it is read. A frame is a function that converts it to
    upright RGB on demand, or raises `ImageError`.
    """

    origin: Origin
    content: str | bytes | Image.Image | NDArray[Any] | Callable[[], Image.Image]


@dataclass(frozen=True)
class Failure:
    """It becomes an error row."""

    origin: Origin
    cause: str


@dataclass(frozen=True)
class EndOfVideo:
    origin: Origin  # with the time at which it ends
