"""Whether a picture has no content: one shade, perhaps with noise, a vignette or a timestamp.

The encoder cannot tell. It reads noise as a fabric or a carpet, and finds any vague label in a black frame.
"""

import numpy as np

from zsl_runtime.core.arrays import Pixels, Reals

_CELLS = 14  # along each side
_MARGIN = 2  # rows of cells at the top and at the bottom, where cameras write the time
# A cell may be this many grey levels off the lighting, plus shares of the noise and of the lighting's range.
_LEVELS, _OF_NOISE, _OF_LIGHTING, _MOST_LEVELS = 1.0, 0.7, 0.03, 40
_COLOUR_SLACK = 3  # JPEG keeps colour less exactly than brightness
_SPREAD_SLACK = 1.5


def _smoother(count: int) -> Reals:
    """The matrix that gives the nearest quartic."""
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
    shades = cells.sum(axis=1, dtype=np.uint16).sum(axis=2).transpose(2, 0, 1) / (height * width)
    lighting = _DOWN @ shades @ _ACROSS
    rest = shades - lighting
    detail = max(np.abs(rest.sum(axis=0)).max() / 3, np.abs(rest).max() / _COLOUR_SLACK)
    if detail > _MOST_LEVELS:  # nearly every photo
        return False
    spreads = (cells @ np.full(3, 1 / 3, np.float32)).std(axis=(1, 3))
    noise = np.median(spreads)
    # A thin thing barely shades its cells. One cell alone may be a hot pixel or an LED.
    detail = max(detail, (np.sort(spreads, axis=None)[-2] - noise) / _SPREAD_SLACK)
    return bool(detail < _LEVELS + _OF_NOISE * noise + _OF_LIGHTING * np.ptp(lighting.mean(axis=0)))
