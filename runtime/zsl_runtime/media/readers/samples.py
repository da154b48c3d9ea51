"""Brings arrays of any depth and type to 8 bits.

Cameras and instruments often use a small part of their file's range, which is then stretched.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.arrays import Pixels
from zsl_runtime.media.readers.raster import Size, memory_of

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_LEAST_SHARE_USED = 1 / 3  # of a usual range; samples that span less are stretched
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of bands

_SAMPLED_PIXELS = 100_000
_PIXELS_AT_ONCE = 2_000_000  # since scaling makes floats of them
_SCALING_BYTES = 16  # for each of their samples


class Levels(NamedTuple):
    """The samples that become black and white."""

    black: float
    white: float

    def to_8_bits(self, samples: NDArray[Any]) -> Pixels:
        if samples.dtype == np.uint8 and self == (0, 255):
            return samples
        with np.errstate(all="ignore"):  # no-data values can be the largest floats
            scaled = np.subtract(samples, self.black, dtype=np.result_type(samples, np.float32))
            scaled *= 255 / (self.white - self.black)
        np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)  # NaN becomes black
        pixels: Pixels = np.rint(scaled, out=scaled).astype(np.uint8)
        return pixels


def levels_of(samples: NDArray[Any], full_scale: float) -> Levels:
    """`full_scale` is white by the file's format. Hot and dead pixels and no-data values do not count."""
    values = samples[np.isfinite(samples)].astype(np.float64)
    if not values.size or values.min() == values.max():
        return Levels(0, full_scale)
    low, high = _span(values)
    for white in (full_scale, *_USUAL_WHITES):
        if low >= 0 and high <= white and high - low >= _LEAST_SHARE_USED * white:
            return Levels(0, white)
    return Levels(low, high)


def opacity_levels(samples: NDArray[Any], full_scale: float) -> Levels:
    """Tools that leave colour in fewer bits than the file has often do so with transparency too."""
    most = np.nan_to_num(samples).max()
    return Levels(0, next((white for white in _USUAL_WHITES if 0 < most <= white), full_scale))


def _span(values: NDArray[np.float64]) -> tuple[float, float]:
    """The range of values, without the outer percent and without an extreme value far from the rest."""
    least, greatest = values.min(), values.max()
    inner = values[(values > least) & (values < greatest)]
    if inner.size and inner.min() < inner.max():
        low, high = np.percentile(inner, [0.1, 99.9])
        values = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    low, high = np.percentile(values, [1, 99])
    return (float(low), float(high)) if low < high else (float(least), float(greatest))  # a sparse drawing


@dataclass(frozen=True)
class Samples:
    """What an array's numbers mean."""

    mode: str  # Pillow's name for the bands
    full_scale: float  # white, and opaque
    is_hdr: bool = False  # such levels are absolute
    is_negative: bool = False
    transparent: int | tuple[int, ...] | None = None  # a colour
    no_data: float | None = None
    shown: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray  # from some rows to the bands of `mode`

    def memory(self, size: Size) -> int:
        """What `picture_of` takes besides the array."""
        scaling = min(math.prod(size), _PIXELS_AT_ONCE) * len(self.mode) * _SCALING_BYTES
        return memory_of(size, self.mode.upper(), self.transparent is not None) + scaling

    def picture_of(self, array: NDArray[Any]) -> Image.Image:
        """Makes an 8-bit picture of an array of shape (height, width) or (height, width, bands)."""
        height, width = array.shape[:2]
        rows = 2 * math.ceil(_PIXELS_AT_ONCE / width / 2)
        strips = {top: np.atleast_3d(array[top : top + rows]) for top in range(0, height, rows)}
        levels = opacity = Levels(0, self.full_scale)
        if not (self.is_hdr or self.mode == "CMYK" or 1 < self.full_scale <= 255):
            pixels = np.concatenate([self._sample(strip, width * height) for strip in strips.values()])
            levels = levels_of(self._visible_values(pixels), self.full_scale)
            if self._has_alpha:
                opacity = opacity_levels(pixels[:, -1], self.full_scale)
        picture = Image.new(self.mode.upper() + "A" * (self.transparent is not None), (width, height))
        for top, strip in strips.items():
            picture.paste(self._image(self.shown(strip), levels, opacity), (0, top))
        return picture

    @property
    def _has_alpha(self) -> bool:
        return self.mode.endswith(("A", "a"))

    def _sample(self, strip: NDArray[Any], all_pixels: int) -> NDArray[Any]:
        """Some of its pixels, copied so that the rest is freed. An odd step meets every kind of column."""
        return self.shown(strip).reshape(-1, len(self.mode))[:: all_pixels // _SAMPLED_PIXELS | 1].copy()

    def _visible_values(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self._has_alpha:
            pixels = pixels[pixels[:, -1] > 0, :-1]
        if self.transparent is not None:
            pixels = pixels[(pixels != self.transparent).any(axis=1)]
        return pixels.ravel() if self.no_data is None else pixels[pixels != self.no_data]

    def _image(self, strip: NDArray[Any], levels: Levels, opacity: Levels) -> Image.Image:
        mode, colours = self.mode, len(self.mode) - self._has_alpha
        pixels = levels.to_8_bits(strip[..., :colours])
        if self.is_negative:
            pixels = 255 - pixels
        if self._has_alpha:
            pixels = np.dstack([pixels, opacity.to_8_bits(strip[..., -1])])
        elif self.transparent is not None:
            mode, alpha = mode + "A", (strip != self.transparent).any(axis=2) * np.uint8(255)
            pixels = np.dstack([pixels, alpha])
        image = Image.frombytes(mode, (strip.shape[1], len(strip)), pixels.tobytes())
        return image.convert(mode.upper()) if mode.endswith("a") else image
