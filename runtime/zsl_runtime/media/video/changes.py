"""Whether a frame shows anything that the last one to be encoded did not.

Noise alone moves the encoder's vector ten times as far as a thing of a few pixels does, so a change that
is lost in the noise here would be lost on the encoder too.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.arrays import Floats, Pixels

MOST_REUSE_SECONDS = 30

# All in grey levels. A shift of the whole picture by the least moves a vector as little as int8 rounding.
_LEAST_CHANGE, _MOST_NOISE = 3, 4
# The most that noise does to any 2 x 2 pixels, in units of its mean step. Colour is kept more coarsely.
_PEAK_TO_NOISE = np.array([12, 14, 14])
_TILE, _MOST_MOVEMENT = 16, 0.25  # movement explains about 2% of noise, and 80% of a slight pan

_CLOCK_MARGIN, _CELL = 1 / 6, 4  # a share of the height, and pixels
_LEAST_TICKS, _OF_SECONDS = 3, 4
_LONGEST_TICK_SECONDS = 3  # frames that are further apart cannot show that a spot changes each second
_MOST_CLOCK_CELLS = 48  # a digit or two, with the cells around them


class ChangeDetector:
    """For one region of one video or camera. Its answers depend only on the frames that it is shown."""

    def __init__(self) -> None:
        self._reference: tuple[Floats, float] | None = None
        self._clock = _ClockFinder()

    def has_changed(self, pixels: Pixels, time: float) -> bool:
        """If so, this frame is to be encoded, and later ones are compared with it. So a drift adds up."""
        planes = (
            np.asarray(Image.fromarray(pixels).convert("YCbCr")).transpose(2, 0, 1).astype(np.float32, "C")
        )
        clock = self._clock.update(planes[0], time)
        if self._reference:
            reference, encoded_at = self._reference
            difference = planes - reference
            if clock is not None:
                difference *= ~clock
            if abs(time - encoded_at) < MOST_REUSE_SECONDS and _is_noise(
                difference, planes[0] + reference[0]
            ):
                return False
        self._reference = planes, time
        return True


def _is_noise(difference: Floats, brightness: Floats) -> bool:
    """Noise halves each time the window's side doubles. A change, however small or faint, stops doing so."""
    means = list(_window_means(difference))
    peak = 0 if _is_movement(difference[0], brightness) else _PEAK_TO_NOISE * _noise(means[1])
    return all(
        (np.abs(mean).max(axis=(1, 2)) <= np.hypot(_LEAST_CHANGE, peak / 2**level)).all()
        for level, mean in enumerate(means)
    )


def _is_movement(difference: Floats, brightness: Floats) -> bool:
    """A slight pan changes texture all over, as noise does. But in each tile it follows the slopes."""
    rows, columns = ((side - 2) // _TILE for side in difference.shape)

    def tiles(plane: Floats) -> Floats:
        return plane[: rows * _TILE, : columns * _TILE].reshape(rows, _TILE, columns, _TILE)

    def sums(first: Floats, second: Floats) -> Floats:
        products: Floats = np.einsum("aibj,aibj->ab", tiles(first), tiles(second))
        return products

    change = difference[1:-1, 1:-1]
    slopes = brightness[1:-1, 2:] - brightness[1:-1, :-2], brightness[2:, 1:-1] - brightness[:-2, 1:-1]
    explained = sum((sums(slope, change) ** 2 / (sums(slope, slope) + 1)).sum() for slope in slopes)
    return bool(explained > _MOST_MOVEMENT * sums(change, change).sum())


def _window_means(planes: Floats) -> Iterator[Floats]:
    """Yields the means of squares of 2, 4, 8 and more pixels. They overlap, so nothing hides on an edge."""
    while min(planes.shape[-2:]) > 1:
        rows = planes[..., 1:, :] + planes[..., :-1, :]
        means = rows[..., 1:] + rows[..., :-1]
        means /= 4
        yield means
        planes = means[..., ::2, ::2]


def _noise(means: Floats) -> Floats:
    """For each plane, the mean step between neighbouring 4 x 4 windows, which a change of light spares."""
    steps = np.abs(means[..., ::2, 2::2] - means[..., ::2, :-2:2])
    noise: Floats = np.minimum(steps.mean(axis=(-2, -1)), _MOST_NOISE)
    return noise


class _ClockFinder:
    """A stamped clock's last digit is a spot near the top or bottom that changes second after second.

    Unlike a lamp that blinks, or a bird that comes and goes, it does not turn back to what it just was.
    """

    def __init__(self) -> None:
        self._earlier: deque[Floats] = deque(maxlen=2)
        self._time = -math.inf
        self._ticks: deque[NDArray[np.bool_]] = deque(maxlen=_OF_SECONDS)
        self._mask: NDArray[np.bool_] | None = None

    def update(self, brightness: Floats, time: float) -> NDArray[np.bool_] | None:
        """Which pixels tick, if any do."""
        if (seconds := abs(time - self._time)) < 1:
            return self._mask
        self._time, self._mask = time, None
        if seconds > _LONGEST_TICK_SECONDS:
            self._earlier.clear()
            self._ticks.clear()
        else:
            changed = [_changed_margin_cells(brightness - earlier) for earlier in self._earlier]
            self._ticks.append(np.logical_and.reduce(changed))
            cells = np.sum(self._ticks, axis=0) >= _LEAST_TICKS
            if 0 < cells.sum() <= _MOST_CLOCK_CELLS:
                height, width = brightness.shape
                self._mask = cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1)[:height, :width]
        self._earlier.append(brightness)
        return self._mask


def _changed_margin_cells(difference: Floats) -> NDArray[np.bool_]:
    """The changed cells near the top and bottom, and their neighbours, as each tick moves other strokes."""
    finest, next_finest, *_ = _window_means(difference)
    changed = np.abs(finest) > np.hypot(_LEAST_CHANGE, _PEAK_TO_NOISE[0] * _noise(next_finest))
    margin = round(len(changed) * _CLOCK_MARGIN)
    changed[margin : len(changed) - margin] = False
    rows, columns = np.divmod(np.flatnonzero(changed), changed.shape[1])
    cells = np.zeros([-(-side // _CELL) + 2 for side in difference.shape], np.bool_)
    cells[rows // _CELL + 1, columns // _CELL + 1] = True
    cells = cells[:-2] | cells[1:-1] | cells[2:]
    return cells[:, :-2] | cells[:, 1:-1] | cells[:, 2:]
