"""Whether a picture has no content: one shade, perhaps with noise, a vignette or a timestamp.

The encoder cannot tell. It reads noise as a fabric or a carpet, and finds any vague label in a black frame.
"""

from typing import cast

import numpy as np

from zsl_runtime.core.arrays import Pixels, Reals, is_traced

_CELLS = 14  # along each side
_MARGIN = 2  # rows of cells at the top and at the bottom, where cameras write the time
# A cell may be this many grey levels off the lighting, plus shares of the noise and of the lighting's range.
_LEVELS, _OF_NOISE, _OF_LIGHTING, _MOST_LEVELS = 1.0, 0.7, 0.03, 40
_COLOUR_SLACK = 3  # JPEG keeps colour less exactly than brightness
_SPREAD_SLACK = 1.5


def _smoother(count: int) -> Reals:
    """The matrix that maps `count` values to their least-squares polynomial of degree four."""
    powers = np.vander(np.linspace(-1, 1, count), 5)
    matrix: Reals = powers @ np.linalg.pinv(powers)
    return matrix


_DOWN, _ACROSS = _smoother(_CELLS - 2 * _MARGIN), _smoother(_CELLS)


def is_blank(pixels: Pixels) -> bool:
    height, width = pixels.shape[0] // _CELLS, pixels.shape[1] // _CELLS
    if not height * width:
        return False
    middle = pixels[_MARGIN * height : (_CELLS - _MARGIN) * height, : _CELLS * width]
    cells = middle.reshape(-1, height, _CELLS, width, 3)
    columns = cells.sum(axis=1, dtype=np.uint16).transpose(3, 0, 1, 2).astype(np.float32, order="C")
    shades = (columns @ np.ones(width, np.float32)).astype(np.float64) / (height * width)
    lighting = _DOWN @ shades @ _ACROSS
    rest = shades - lighting
    detail = np.maximum(abs(rest[0] + rest[1] + rest[2]).max() / 3, abs(rest).max() / _COLOUR_SLACK)
    if not is_traced(pixels) and detail > _MOST_LEVELS:  # nearly every photo
        return False
    spreads = np.sort(_spreads(cells).reshape(-1))
    noise = (spreads[(len(spreads) - 1) // 2] + spreads[len(spreads) // 2]) / 2
    # A thin thing barely shades its cells. One cell alone may be a hot pixel or an LED.
    finest = np.maximum(detail, (spreads[-2] - noise) / _SPREAD_SLACK)
    allowed = _LEVELS + _OF_NOISE * noise + _OF_LIGHTING * np.ptp(lighting.mean(axis=0))
    verdict = (detail <= _MOST_LEVELS) & (finest < allowed)
    return cast(bool, verdict) if is_traced(pixels) else bool(verdict)


def brightness(pixels: Pixels) -> int:
    """The level that a twentieth of the picture reaches. A small lamp or a timestamp does not count."""
    margin = _MARGIN * len(pixels) // _CELLS
    levels = np.bincount(pixels[margin : len(pixels) - margin : 4, ::4].ravel()).cumsum()
    return int(levels.searchsorted(0.95 * levels[-1]))


def _spreads(cells: Pixels) -> Reals:
    """The standard deviation of each cell's greys. `std` over two axes takes four times as long."""
    greys = cells[..., 0].astype(np.uint32) + cells[..., 1] + cells[..., 2]
    count = cells.shape[1] * cells.shape[3]
    mean, mean_square = (
        part.sum(axis=1, dtype=np.uint32).sum(axis=2) / count for part in (greys, greys * greys)
    )
    spreads: Reals = np.sqrt(np.maximum(mean_square - mean * mean, 0)) / 3
    return spreads
