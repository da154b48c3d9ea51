"""Loads a JPEG at 1/1, 1/2, 1/4 or 1/8 of its size, and refuses one that was cut off."""

import io
import os
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFilter

# Reduction averages over squares, which blurs and aliases unless this much resizing is left to do after it.
# 1/8 gets less room, since it is what makes 12 megapixels cheap.
_LEAST_SHRINKAGE_LEFT = {8: 1.5, 4: 2, 2: 2}
_MOST_BYTES_A_PIXEL = 2  # a larger file is mostly not its picture, and is not read into memory
_LOOKAHEAD_BYTES = 16


def reduction_for(shrinkage: float) -> int:
    """For a picture that has `shrinkage` times the pixels that are needed, along its tighter side."""
    return next((factor for factor, least in _LEAST_SHRINKAGE_LEFT.items() if shrinkage >= factor * least), 1)


def load_jpeg(file: BinaryIO, jpeg: Image.Image, reduction: int) -> Image.Image:
    """`jpeg` was opened from `file`, and is not loaded yet. Its sides are divided and rounded up."""
    if reduction == 8 and file.seek(0, os.SEEK_END) <= _MOST_BYTES_A_PIXEL * jpeg.width * jpeg.height:
        from zsl_runtime.media.jpeg.eighth import decode_eighth  # numba loads slowly

        file.seek(0)
        if picture := decode_eighth(file.read(), jpeg.size):
            return picture
    _load(jpeg, reduction)
    _check_not_filled_in(file, jpeg, reduction)
    return jpeg


def resize_reduced(
    picture: Image.Image,
    size: Sequence[int],
    resample: Image.Resampling,
    box: tuple[float, float, float, float],
) -> Image.Image:
    """`box` of a reduced picture, sharpened by about as much as averaging over squares has blurred it."""
    left, top, right, bottom = box
    across, down = (size[0] / (right - left)) ** 2 / 16, (size[1] / (bottom - top)) ** 2 / 16
    weights = [0, -down, 0, -across, 1 + 2 * (across + down), -across, 0, -down, 0]
    return picture.resize(list(size), resample, box).filter(ImageFilter.Kernel((3, 3), weights))


def _load(jpeg: Image.Image, reduction: int) -> None:
    if reduction > 1:
        jpeg.draft(None, (jpeg.width // reduction, jpeg.height // reduction))
    jpeg.load()


def _check_not_filled_in(file: BinaryIO, jpeg: Image.Image, reduction: int) -> None:
    """libjpeg invents the rest of a cut-off file that was closed with an end marker, or padded with zeros.

    A file that looks so is decoded again without that ending. Only a whole picture survives that.
    """
    file.seek(-_LOOKAHEAD_BYTES, os.SEEK_END)
    last_pixel = np.array(jpeg.getpixel((jpeg.width - 1, jpeg.height - 1)))
    ends_in_grey = np.isin(last_pixel, (127, 128)).all()
    if any(file.read()) and not ends_in_grey:
        return
    file.seek(0)
    content = file.read().rstrip(b"\0")
    if not jpeg.info.get("progressive"):  # those cannot be decoded without their end marker
        content = content.removesuffix(b"\xff\xd9") + bytes(_LOOKAHEAD_BYTES)
    _load(Image.open(io.BytesIO(content)), reduction)
