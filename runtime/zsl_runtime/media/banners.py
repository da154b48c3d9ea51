"""Blacks out banners: the lines of text that cameras print along the top and bottom of a frame.

The encoder reads them, so under a banner that says DEER TRAIL it finds a deer.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Pixels, is_traced

_SECTIONS = 7  # side by side, since a short text fills only one
# As shares of the height: how far in a line may start, and how far from its middle it must have ended.
_DEEPEST, _REACH = 0.14, 0.045
# In a line, neighbouring pixels differ by this many grey levels, plus a multiple of what they do around it.
_LEVELS, _CONTRAST = 12, 3
_CORE, _PADDING = 3, 3  # rows


def without_banners(pixels: Pixels) -> Pixels:
    """Blacks out the banners in a copy, or returns the same array if there are none."""
    if (depths := _banner_rows(pixels)) is None:
        return pixels
    rows = np.arange(len(pixels))[:, None, None]
    hidden: Pixels = pixels * ((rows >= depths[0]) & (rows[::-1] >= depths[1])).astype(np.uint8)
    return hidden


def _banner_rows(pixels: Pixels) -> NDArray[np.intp] | None:
    """How many rows banners cover at the top and at the bottom. Text is a thin, busy band amid calm rows."""
    height, width = pixels.shape[0], (pixels.shape[1] - 1) // _SECTIONS
    starts, reach = round(_DEEPEST * height), round(_REACH * height)
    if reach < _CORE or not width:  # too small to hold legible text
        return None
    rows = starts + _CORE + reach
    green = np.zeros((rows, 2, width * _SECTIONS + 1), np.float32, like=pixels)
    green[:, 0] = pixels[:rows, : green.shape[2], 1]
    green[:, 1] = pixels[: -rows - 1 : -1, : green.shape[2], 1]
    steps = np.abs(green[..., 1:] - green[..., :-1])
    # (rows, ends, sections), after the calm beyond the picture's edge. Sums are exact on every device.
    busy = np.zeros((reach + rows, 2, _SECTIONS), np.float32, like=pixels)
    busy[reach:] = (steps.reshape(-1, width) @ np.ones(width, np.float32)).reshape(rows, 2, -1)
    around = _windows(_CONTRAST * busy, reach)
    calm, after = around.min(axis=0), np.s_[reach + _CORE : reach + _CORE + starts]
    allowed = _windows(busy[reach:], _CORE).min(axis=0)[:starts] - _LEVELS * width
    is_text = np.maximum(calm[:starts], calm[after]) < allowed
    if not (is_traced(pixels) or is_text.any()):
        return None
    ends = np.arange(starts)[:, None, None] + _CORE + (around[:, after] < allowed).argmax(axis=0) + _PADDING
    depths: NDArray[np.intp] = (ends * is_text).max(axis=0).max(axis=1)
    return depths


def _windows(values: Floats, rows: int) -> Floats:
    """Each run of `rows` rows, along a new first axis. It takes few NumPy calls, since each holds the GIL."""
    return values.take(_runs(len(values), rows), 0)


@cache
def _runs(count: int, rows: int) -> NDArray[np.intp]:
    return np.add.outer(np.arange(rows), np.arange(count - rows + 1))
