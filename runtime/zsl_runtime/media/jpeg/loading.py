"""Loads a JPEG at 1/1, 1/2, 1/4 or 1/8 of its size, and refuses one that was cut off.

Of a very large progressive JPEG, libjpeg would hold 2 bytes for each sample, whatever the reduction. So its
first scan gives each block's mean, and where that is too coarse, libjpeg adds detail from brightness alone.
"""

import io
import math
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from PIL import Image, ImageChops, ImageFilter, JpegImagePlugin

from zsl_runtime.media.jpeg.segments import END, PROGRESSIVE, SCAN, end_of_scan, scans_of, segments

# Reduction averages over squares, which blurs and aliases unless this much resizing is left to do after it.
# 1/8 gets less room, since it is what makes 12 megapixels cheap.
_LEAST_SHRINKAGE_LEFT = {8: 1.5, 4: 2, 2: 2}
_MOST_PIXELS_WHOLE = 128_000_000  # Pillow takes 4 bytes for each
_MOST_BYTES_A_PIXEL = 2  # a larger file is mostly not its picture, and is not read into memory
_MOST_PROGRESSIVE_PIXELS = 65_000_000  # libjpeg takes up to 6 bytes for each, however it is reduced
_LOOKAHEAD_BYTES = 16
_NOISE = bytes(range(1, 255)) * 4
_STRIP_ROWS = 64  # of blocks


def reduction_for(shrinkage: float, size: tuple[int, int]) -> int:
    """For a picture that has `shrinkage` times the pixels that are needed, along its tighter side."""
    fitting = (factor for factor, least in _LEAST_SHRINKAGE_LEFT.items() if shrinkage >= factor * least)
    return next(fitting, 2 if math.prod(size) > _MOST_PIXELS_WHOLE else 1)


def memory_to_load(file: BinaryIO, jpeg: JpegImagePlugin.JpegImageFile, reduction: int) -> int:
    """The most that `load_jpeg` takes, as for a damaged file. `jpeg` was just opened from `file`."""
    pixels = jpeg.width * jpeg.height
    file.seek(-8 - 2 * jpeg.layers, os.SEEK_CUR)  # to the first scan's marker, if that has every component
    has_one_scan = file.read(2) == bytes([0xFF, SCAN]) and not jpeg.info.get("progressive")
    memory = 3 * file.seek(0, os.SEEK_END) + 2 * 4 * pixels // reduction**2
    if has_one_scan:
        return memory
    blocks = [across * down for _, across, down, _ in jpeg.layer]  # of each component, in a unit
    return memory + 2 * pixels * sum(blocks) // max(1, *blocks)  # libjpeg holds every coefficient


def load_jpeg(file: BinaryIO, jpeg: Image.Image, reduction: int) -> Image.Image:
    """`jpeg` was opened from `file`, and is not loaded yet. Its sides are divided and rounded up."""
    if picture := _from_block_means(file, jpeg, reduction):
        return picture
    with suppress(OSError):  # it may lack only its end marker
        _load(jpeg, reduction)
        if not _may_be_filled_in(file, jpeg):
            return jpeg
    file.seek(0)
    return _load_if_whole(file.read(), reduction)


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


def _from_block_means(file: BinaryIO, jpeg: Image.Image, reduction: int) -> Image.Image | None:
    """Quicker than libjpeg for a baseline file at 1/8, and smaller for a very large progressive one."""
    pixels, is_progressive = jpeg.width * jpeg.height, jpeg.info.get("progressive")
    is_better = pixels > _MOST_PROGRESSIVE_PIXELS if is_progressive else reduction == 8
    if not is_better or file.seek(0, os.SEEK_END) > _MOST_BYTES_A_PIXEL * pixels:
        return None
    try:
        from zsl_runtime.media.jpeg.eighth import decode_eighth  # numba loads slowly
    except ImportError:  # libjpeg does without it
        return None
    file.seek(0)
    content = file.read()
    if is_progressive and not scans_of(content).has_end_marker:
        return None
    means = decode_eighth(content, jpeg.size)
    if means is None or reduction == 8:
        return means
    return with_detail(means, _load(_opened(brightness_detail(content)), reduction), reduction)


def _opened(content: bytes) -> Image.Image:
    return JpegImagePlugin.JpegImageFile(io.BytesIO(content))


def _load(jpeg: Image.Image, reduction: int) -> Image.Image:
    if reduction > 1:
        jpeg.draft(None, (jpeg.width // reduction, jpeg.height // reduction))
    jpeg.load()
    return jpeg


def _may_be_filled_in(file: BinaryIO, jpeg: Image.Image) -> bool:
    """libjpeg invents the rest of a cut-off file that was closed with a marker, or padded with zeros."""
    file.seek(-_LOOKAHEAD_BYTES, os.SEEK_END)
    last_pixel = jpeg.getpixel((jpeg.width - 1, jpeg.height - 1))
    is_mid_grey = set(last_pixel if isinstance(last_pixel, tuple) else [last_pixel]) <= {127, 128}
    return not any(file.read()) or is_mid_grey


def _load_if_whole(content: bytes, reduction: int) -> Image.Image:
    """Decodes the scans without whatever follows them."""
    if content.endswith(bytes(_LOOKAHEAD_BYTES)):
        content = content.rstrip(b"\0")
    scans = scans_of(content)

    def ending_in(ending: bytes, reduction: int = reduction) -> Image.Image:
        return _load(_opened(content[: scans.end] + ending), reduction)

    def last_scan_is_whole() -> bool:
        """Noise after it then changes nothing, even in the fine detail."""
        plain, noisy = (ending_in(ending, min(reduction, 2)).histogram() for ending in (END, _NOISE + END))
        return plain == noisy

    if scans.number == 1 and scans.are_all_begun:
        return ending_in(bytes(_LOOKAHEAD_BYTES))  # with no marker to stop at, libjpeg misses what is cut off
    if scans.has_end_marker or (scans.are_all_begun and last_scan_is_whole()):
        return ending_in(END)  # several scans give no picture without it
    raise OSError("image file is truncated")


def brightness_detail(content: bytes) -> bytes:
    """A greyscale JPEG of the first component, in which every block's mean is 128."""
    parts, brightness = [content[:2]], b""
    for marker, body, end in segments(content):
        data = b""
        if marker == PROGRESSIVE:
            body, brightness = body[:5] + b"\1" + body[6:7] + b"\x11" + body[8:9], body[6:7]
        elif marker == SCAN:
            if body[1:2] != brightness or body[-3] == 0:  # colour, or means
                continue
            data = content[end : end_of_scan(content, end)]
        parts += [struct.pack(">BBH", 0xFF, marker, 2 + len(body)), body, data]
    return b"".join([*parts, END])


def with_detail(means: Image.Image, detail: Image.Image, reduction: int) -> Image.Image:
    side = 8 // reduction  # of a block
    picture = Image.new("RGB", detail.size)
    for top in range(0, means.height, _STRIP_ROWS):
        blocks = means.crop((0, top, means.width, top + _STRIP_ROWS))
        strip = blocks.resize((side * blocks.width, side * blocks.height), Image.Resampling.NEAREST)
        ripples = detail.crop((0, side * top, strip.width, side * top + strip.height)).convert("RGB")
        picture.paste(ImageChops.add(strip, ripples, offset=-128), (0, side * top))
    return picture
