"""Pictures that come as arrays of any depth and type."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.media.depth import Levels, levels_of, opacity_levels
from zsl_runtime.media.readers.raster import Size, memory_of

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of bands

_SAMPLED_PIXELS = 100_000
_PIXELS_AT_ONCE = 2_000_000  # since scaling makes floats of them
_SCALING_BYTES = 16  # for each of their samples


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
        """In 8 bits, from (height, width) or (height, width, bands)."""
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
