"""Pictures that come as arrays of any depth and type."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.media.depth import Levels, levels_of, opacity_levels
from zsl_runtime.media.readers.raster import Crop, Size, crop_strips, is_large

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of bands

_SAMPLED_PIXELS = 100_000


@dataclass(frozen=True)
class Samples:
    """`strips` gives arrays of (rows, width, bands), from the top down. It may be called twice."""

    size: Size
    strips: Callable[[], Iterable[NDArray[Any]]]
    mode: str  # Pillow's name for the bands
    full_scale: float  # white, and opaque
    is_hdr: bool = False  # such levels are absolute
    is_negative: bool = False
    transparent: int | tuple[int, ...] | None = None  # a colour
    no_data: float | None = None

    def read(self, crop: Crop) -> Image.Image:
        held = None if is_large(self.size) else list(self.strips())
        levels = opacity = Levels(0, self.full_scale)
        if not (self.is_hdr or self.mode == "CMYK" or 1 < self.full_scale <= 255):
            pixels = np.concatenate([*map(self._sample, held or self.strips())])
            levels = levels_of(self._visible_values(pixels), self.full_scale)
            if self._has_alpha:
                opacity = opacity_levels(pixels[:, -1], self.full_scale)
        images = (self._image(strip, levels, opacity) for strip in held or self.strips())
        return crop_strips(images, self.size, crop)

    @property
    def _has_alpha(self) -> bool:
        return self.mode.endswith(("A", "a"))

    def _sample(self, strip: NDArray[Any]) -> NDArray[Any]:
        """Some of its pixels, copied so that the strip is freed. An odd step meets every kind of column."""
        return strip.reshape(-1, len(self.mode))[:: math.prod(self.size) // _SAMPLED_PIXELS | 1].copy()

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
