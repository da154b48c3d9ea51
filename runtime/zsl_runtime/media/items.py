"""What files, folders and cameras give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.origin import Origin
from zsl_runtime.media.region import Region

LiveFrame = bytes | Callable[[], Image.Image]  # the content of a camera's `Picture`
# True trusts the system's authorities, False anyone, and a file the camera or authority that it names.
Verify = bool | Path


@dataclass(frozen=True)
class Picture:
    """A file's path or bytes, an image in memory, or a frame.

    Whether a path holds a video is settled when it is read. A frame is a function that converts it to
    upright RGB on demand, or raises `ImageError`.
    """

    origin: Origin
    content: str | bytes | Image.Image | NDArray[Any] | Callable[[], Image.Image]
    regions: tuple[
        Region | None, ...
    ] = ()  # each gets a vector, in place of the whole picture, which is None


@dataclass(frozen=True)
class Failure:
    """A picture or source that cannot be read. It becomes an error row."""

    origin: Origin
    cause: str


class MisnamedVideo(Failure):
    """The failure of a file that was read as a photo, but holds a video."""


@dataclass(frozen=True)
class EndOfVideo:
    origin: Origin  # with the time at which it ends
    created: str | None = None  # when it began, by its own record


@dataclass(frozen=True)
class Feed:
    """How a camera is reached."""

    name: str
    address: str = field(repr=False)
    polls: bool = False  # whether a photo's address is fetched again and again, and no reply is the last
    verify: Verify = True
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # for its own web server alone
    is_recording: bool = False  # whether the address is a video file's whole path, to play once


@dataclass
class CameraTally:
    """What has become of a camera's frames."""

    classified: int = 0
    dropped: int = 0  # frames that `fps` asked for, but that newer ones replaced
    reconnections: int = 0
    fault: str | None = None  # why it is down now, which may differ from the row of the outage
    reused: int = 0  # classified frames that had not changed, and were spared the model
    gaps: int = 0  # the times that it went unwatched for so long that its events were ended
