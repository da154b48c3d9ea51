"""Brings deep samples to 8 bits. Cameras and instruments often use a small part of their file's range."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Pixels

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_LEAST_SHARE_USED = 1 / 3  # of a usual range; samples that span less are stretched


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
    """Without the outer percent, or a least or greatest value far from the rest, however common it is."""
    least, greatest = values.min(), values.max()
    inner = values[(values > least) & (values < greatest)]
    if inner.size and inner.min() < inner.max():
        low, high = np.percentile(inner, [0.1, 99.9])
        values = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    low, high = np.percentile(values, [1, 99])
    return (float(low), float(high)) if low < high else (float(least), float(greatest))  # a sparse drawing
