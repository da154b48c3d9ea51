"""The frames of one view that can be taught: the latest, and a few varied ones from day and night."""

import hashlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageStat

from zsl_edge.watch.states import is_close_call
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.pictures import decode_frame
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.snapshot_folder import to_jpeg

MOST_KEPT = 12

_HALF_LIFE_SECONDS = 24 * 3600  # of a frame's worth, so that last night's are still there by day
_SAME = 0.02  # in cosine distance: about what noise does to a still scene
_OF_DOUBT = 3  # a wholly doubtful frame is worth this many sure ones more
_DOUBT_OF_UNNAMED = 0.3  # less than that of a close call
_LEAD = 1.25  # of a newcomer over the frame that it replaces, or nearly each frame would cost a JPEG
_DARK, _GREY = 50, 2  # in levels: the brightness of night, and the colour that an infrared picture has


@dataclass(eq=False)
class Frame:
    """A view's part of a camera's picture, as the JPEG that an example of it would be."""

    id: str  # of its content, so that one picture cannot be taught twice
    captured: str
    jpeg: bytes
    is_night: bool = False
    part: Part | None = None  # with its vector, so that it can be judged again after a lesson

    @classmethod
    def of(cls, part: Part, side: int) -> "Frame":
        """Its shorter side is at most `side`, which is all that the encoder sees."""
        picture = picture_of(part, part.region, side)
        brightness, *colours = ImageStat.Stat(small := picture.reduce(4).convert("YCbCr")).mean
        colour = max(*(abs(mean - 128) for mean in colours), *ImageStat.Stat(small).stddev[1:])
        jpeg, is_night = to_jpeg(picture, bool(part.region)), brightness < _DARK or colour < _GREY
        id = hashlib.sha256(jpeg).hexdigest()[:16]
        return cls(id, str(part.origin.captured), jpeg, is_night, replace(part, frame=None))


def picture_of(part: Part, region: Region | None, side: int) -> Image.Image:
    """A region of the camera's picture that `part` came from, shrunk to a shorter side of `side`."""
    assert part.frame and part.info
    left, top, right, bottom = (region or Region(0, 0, 1, 1)).box(*part.info.size)
    width, height = right - left, bottom - top
    scale = min(1, side / min(width, height))
    size = ImageRecipe(round(width * scale), round(height * scale), "bicubic")
    (pixels,) = decode_frame(part.frame, size, [region]).parts
    if isinstance(pixels, ImageError):
        raise pixels
    return Image.fromarray(pixels)


def doubt_of(row: Row) -> float:
    """From 0 to 1. A frame that fits no label may show a state that has not been taught yet."""
    fit = row.fit or 0
    if row.label or row.reason == "unsure":
        return 1 - fit * (row.score or 0)
    return fit if row.reason == "empty" else max(fit, _DOUBT_OF_UNNAMED)


@dataclass(eq=False)
class _Kept:
    part: Part
    row: Row
    seen: float
    is_night: bool

    @property
    def kind(self) -> int:
        return hash((self.is_night, self.row.label, self.row.reason, is_close_call(self.row)))


class RecentFrames:
    """Keeps the frames that would teach most: doubtful, recent, and unlike the others with their answer.

    Day and night each have a claim to half of the places, so that neither crowds out the other.
    """

    def __init__(self, side: int) -> None:
        self.latest: Part | None = None  # of those that differed from the one before
        self.row: Row | None = None  # of the latest frame
        self._side, self._lock = side, threading.Lock()
        self._kept: dict[_Kept, Frame] = {}
        self._now: tuple[Part, Frame] | None = None

    @property
    def kept(self) -> list[Frame]:
        with self._lock:
            return list(self._kept.values())

    def now(self) -> Frame | None:
        if (latest := self.latest) and not (self._now and self._now[0] is latest):
            self._now = latest, Frame.of(latest, self._side)
        return self._now[1] if self._now else None

    def add(self, part: Part, row: Row) -> None:
        """Its vector alone shows whether a frame is wanted, so most cost no picture."""
        self.row = row
        if not part.frame or (part.is_reused and self.latest):
            return
        self.latest = part
        if part.is_blank:
            return
        kept = list(self._kept)
        likest = max(kept, key=lambda one: float(one.part.vector @ part.vector), default=None)
        new = _Kept(replace(part, frame=None), row, time.monotonic(), bool(likest and likest.is_night))
        if _spare([*kept, new]) is not new:
            frame = Frame.of(part, self._side)
            new.is_night = frame.is_night
            with self._lock:
                self._kept[new] = frame
                if spare := _spare(list(self._kept)):
                    del self._kept[spare]


def _spare(frames: Sequence[_Kept]) -> _Kept | None:
    """The one to give up, if any: the newest if it is another's double, or else the least worth."""
    vectors = np.array([one.part.vector for one in frames])
    kinds = np.array([one.kind for one in frames])
    distances = np.where(kinds == kinds[:, None], 1 - vectors @ vectors.T, 1)
    np.fill_diagonal(distances, 1)
    novelty = distances.min(axis=1)
    if novelty[-1] < _SAME:
        return frames[-1]
    if len(frames) <= MOST_KEPT:
        return None
    is_night = np.array([one.is_night for one in frames])
    ages = frames[-1].seen - np.array([one.seen for one in frames])
    doubts = np.array([doubt_of(one.row) for one in frames])
    worth = novelty * (1 + _OF_DOUBT * doubts) * 0.5 ** (ages / _HALF_LIFE_SECONDS)
    worth[-1] /= _LEAD
    return frames[int(np.where(is_night == (is_night.mean() > 0.5), worth, np.inf).argmin())]
