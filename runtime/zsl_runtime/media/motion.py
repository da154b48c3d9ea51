"""What moved: the part of a picture that differs from its camera's background.

docs/design/sequences.md explains the method. The constants were chosen with benchmarks/quality/visits.py.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.arrays import Floats, Pixels, Reals
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.region import rounded

WIDTH, HEIGHT = 128, 96  # of the small grey picture, whatever the shape of the real one

# Changes are in the logarithm of brightness, where 0.03 is three percent.
LEAST_CHANGE = 0.025
DARK = 24  # grey levels that are added first, or the noise of a black night would be a large change
_LIGHT, _PATCH = 21, 5  # pixels: what is wider than the first is lighting, and narrower than the second noise
_SWAY = 0.3  # pixels by which an edge may shift
_NOISE = 3  # times the median change, which grain and rain raise
_RESTLESS, _AROUND = 3, 13  # times what the backgrounds differ among themselves, in so many pixels around
# Against other times alone, shadows have moved too, so a change must be much larger.
_NOISE_SINCE, _LEAST_SINCE = 6, 0.12
_BANNER_ROWS = round(0.14 * HEIGHT)
_EDGE_OF_PATCH, _GAP_IN_PATCH = 0.25, 3  # a share of its peak, and pixels
_LEAST_LIKENESS = 0.6  # of two pictures of one view


class Movement(NamedTuple):
    box: UnitBox  # tight, in fractions of the picture
    strength: float  # the change at its peak, as a multiple of the least that counts


class NoBackground(Enum):
    """No background shows this view: the camera has moved, or something fills the picture."""

    CAMERA_MOVED = "camera moved"


CAMERA_MOVED = NoBackground.CAMERA_MOVED


class Scene:
    """A small grey picture, made ready to be compared. It takes 50 kB."""

    def __init__(self, grey: Pixels) -> None:
        """`grey` is what `small_grey` gives."""
        brightness = np.log(grey + np.float32(DARK), dtype=np.float32)
        self.detail: Floats = brightness - _blurred(brightness, _LIGHT)
        inner = self.detail[HEIGHT // 12 : -HEIGHT // 12]  # banners are alike in all pictures
        self.outline: Floats = inner.reshape(-1, 4, WIDTH // 4, 4).mean(axis=(1, 3)).ravel()


def small_grey(picture: Image.Image | Pixels) -> Pixels:
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    return np.asarray(image.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, reducing_gap=3).convert("L"))


def most_alike(scene: Scene, candidates: Sequence[Scene], count: int) -> list[Scene]:
    """Choosing so compares day with day, and infrared with infrared."""
    if len(candidates) <= count:
        return list(candidates)
    distances = np.square(np.array([one.outline for one in candidates]) - scene.outline).sum(axis=1)
    return [candidates[place] for place in sorted(np.argsort(distances, kind="stable")[:count])]


def is_same_view(first: Scene, second: Scene) -> bool:
    """Whether their outlines correlate. Flat pictures are alike.

    Strong detail counts no more than faint detail, or a bright animal would outweigh the night around it.
    """
    one, other = (scene.outline.clip(-LEAST_CHANGE, LEAST_CHANGE) for scene in (first, second))
    flat = one.size * (LEAST_CHANGE / 4) ** 2
    return bool(one @ other + flat >= _LEAST_LIKENESS * np.sqrt((one @ one + flat) * (other @ other + flat)))


def what_moved(
    scene: Scene, recent: Sequence[Scene], earlier: Sequence[Scene] = ()
) -> Movement | NoBackground | None:
    """The patch that changed most, or None if nothing did. About five of each kind of background suffice.

    `recent` pictures have the same light, and may show the subject too. A place must differ from more than
    half of them. It must also differ from all `earlier` ones, which are of other times: that tells an animal
    from the place that it has left.
    """
    if not any(is_same_view(scene, one) for one in (*recent, *earlier)):
        return CAMERA_MOVED
    slack = _SWAY * np.hypot(*np.gradient(scene.detail))
    kinds = [np.array([one.detail for one in kind]) for kind in (recent, earlier) if kind]
    changes = [_change(scene.detail - backgrounds, slack) for backgrounds in kinds]
    unrest = [_lower_median(_change(np.diff(kind, axis=0), slack)) for kind in kinds if len(kind) > 1]
    restless = _RESTLESS * _spread(np.min(unrest, axis=0)) if unrest else 0
    since = changes[-1].min(axis=0) if earlier else np.full_like(slack, np.inf)
    if recent:
        change = np.minimum(_lower_median(changes[0]), since)
        if (noise := _typical(change)) > LEAST_CHANGE:  # most of the picture has changed
            return CAMERA_MOVED
        if found := _patch(change - restless - _NOISE * noise):
            return found
    # A subject that stands still is in all the recent pictures.
    return _patch(since - restless - _NOISE_SINCE * _typical(since) - _LEAST_SINCE) if earlier else None


def difference(first: Scene, second: Scene) -> float:
    """The largest change between two pictures, as a multiple of the least that counts."""
    change = _change(first.detail - second.detail, _SWAY * np.hypot(*np.gradient(first.detail)))
    return float(change.max()) / LEAST_CHANGE


def _change(differences: Floats, slack: Floats) -> Floats:
    """The mean difference around each pixel. Near the top and bottom, a line of text is too thin to count."""
    across = _running_mean(np.maximum(np.abs(differences) - slack, 0), _PATCH, -1)
    for rows in (np.arange(_BANNER_ROWS), np.arange(HEIGHT - _BANNER_ROWS, HEIGHT)):
        starts = (rows - _PATCH // 2).clip(0, HEIGHT - _PATCH)
        across[..., rows, :] = across[..., starts + np.arange(_PATCH)[:, None], :].min(axis=-3)
    return _running_mean(across, _PATCH, -2)


def _patch(change: Reals) -> Movement | None:
    """Grows a box from the peak, for as long as there is more change just outside it."""
    if (peak := float(change.max())) < LEAST_CHANGE:
        return None
    places = np.argwhere(change >= _EDGE_OF_PATCH * peak)
    inside: NDArray[np.intp] = np.argwhere(change == peak)[:1]
    while True:
        start, end = inside.min(axis=0), inside.max(axis=0)
        near = places[((places >= start - _GAP_IN_PATCH) & (places <= end + _GAP_IN_PATCH)).all(axis=1)]
        if len(near) == len(inside):
            (y, x), (down, across) = start.tolist(), (end + 1 - start).tolist()
            return Movement(
                rounded(x / WIDTH, y / HEIGHT, across / WIDTH, down / HEIGHT), peak / LEAST_CHANGE
            )
        inside = near


def _lower_median(planes: Floats) -> Floats:
    """Sorts by swapping whole planes, which for so few is many times as quick as `np.sort`."""
    ranked = list(planes)
    for first in range(middle := (len(ranked) + 1) // 2):
        for other in range(first + 1, len(ranked)):
            pair = ranked[first], ranked[other]
            ranked[first], ranked[other] = np.minimum(*pair), np.maximum(*pair)
    median: Floats = ranked[middle - 1]
    return median


def _typical(change: Floats) -> float:
    return float(np.median(change[::3, ::3]))


def _spread(plane: Floats) -> Floats:
    """A soft maximum of what lies around each pixel, since one gust sways a twig further than most."""
    spread: Floats = _blurred(np.square(np.square(plane)), _AROUND) ** 0.25
    return spread


def _blurred(plane: Floats, window: int) -> Floats:
    return _running_mean(_running_mean(plane, window, -1), window, -2)


def _running_mean(planes: Floats, window: int, axis: int) -> Floats:
    """Adds up shifted copies. A product of matrices would wake the BLAS threads, which then spin."""
    length, total = planes.shape[axis], np.zeros_like(planes)
    padded = planes.take(np.pad(np.arange(length), window // 2, "symmetric"), axis)
    for start in range(window):
        total += padded[..., start : start + length] if axis == -1 else padded[..., start : start + length, :]
    return total / np.float32(window)
