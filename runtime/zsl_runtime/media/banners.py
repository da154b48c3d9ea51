"""Blacks out banners: the lines of text that cameras print along the top and bottom of a frame.

The encoder reads them, so under a banner that says DEER TRAIL it finds a deer.
"""

import numpy as np

from zsl_runtime.core.arrays import Floats, Pixels

_SECTIONS = 7  # side by side, since a short text fills only one
# As shares of the height: how far in a line may start, and how far from its middle it must have ended.
_DEEPEST, _REACH = 0.14, 0.045
# In a line, neighbouring pixels differ by this many grey levels, plus a multiple of what they do around it.
_LEVELS, _CONTRAST = 12, 3
_CORE, _PADDING = 3, 3  # rows


def without_banners(pixels: Pixels) -> Pixels:
    """Blacks out the banners in a copy, or returns the same array if there are none."""
    top, bottom = _banner_rows(pixels)
    if not (top or bottom):
        return pixels
    hidden = pixels.copy()
    hidden[:top] = hidden[len(hidden) - bottom :] = 0
    return hidden


def _banner_rows(pixels: Pixels) -> list[int]:
    """How many rows banners cover at the top and at the bottom. Text is a thin, busy band amid calm rows."""
    height, width = pixels.shape[0], (pixels.shape[1] - 1) // _SECTIONS
    starts, reach = round(_DEEPEST * height), round(_REACH * height)
    if reach < _CORE or not width:  # too small to hold legible text
        return [0, 0]
    rows = starts + _CORE + reach
    green = np.empty((rows, 2, width * _SECTIONS + 1), np.float32)
    green[:, 0] = pixels[:rows, : green.shape[2], 1]
    green[:, 1] = pixels[: -rows - 1 : -1, : green.shape[2], 1]
    steps = np.abs(green[..., 1:] - green[..., :-1])
    # (rows, ends, sections), after the calm beyond the picture's edge.
    busy = np.zeros((reach + rows, 2, _SECTIONS), np.float32)
    busy[reach:] = (steps.reshape(-1, width) @ np.full(width, 1 / width, np.float32)).reshape(rows, 2, -1)
    calm = _running_least(busy, reach)
    allowed = (_running_least(busy[reach:], _CORE)[:starts] - _LEVELS) / _CONTRAST
    is_text = np.maximum(calm[:starts], calm[reach + _CORE :][:starts]) < allowed
    depths = [0, 0]
    for row, end, section in zip(*(places.tolist() for places in is_text.nonzero()), strict=True):
        below = busy[reach + row + _CORE :, end, section] < allowed[row, end, section]
        depths[end] = max(depths[end], row + _CORE + int(below.argmax()) + _PADDING)
    return depths


def _running_least(values: Floats, rows: int) -> Floats:
    """The minimum over each window of `rows` rows. It is one NumPy call, since each call holds the GIL."""
    shape, strides = (rows, len(values) - rows + 1, *values.shape[1:]), (values.strides[0], *values.strides)
    least: Floats = np.ndarray(shape, values.dtype, values, strides=strides).min(axis=0)
    return least
