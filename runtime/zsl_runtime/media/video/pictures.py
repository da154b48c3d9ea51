"""A decoded frame as a player would show it."""

import struct
from fractions import Fraction

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer, Type
from PIL import Image

from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.hdr import Cicp, tone_mapped
from zsl_runtime.media.orientation import REVERSES_COLUMNS, REVERSES_ROWS, SWAPS_AXES, TURNS_BY_FLIP, turned

# Bilinear, accurate rounding and full chroma. The default is a level darker than the original.
_EXACT_CONVERSION = 0x2 | 0x40000 | 0x2000


def picture_of(frame: av.VideoFrame, aspect: Fraction) -> Image.Image:
    """Upright RGB with square pixels, at full size: shrinking is left to the filter that photos get."""
    width = max(1, round(frame.width * aspect))
    picture = Image.fromarray(converted(frame, "rgb24", width))
    return turned(tone_mapped(picture, Cicp(frame.color_primaries, frame.color_trc)), _turn_of(frame))


def converted(frame: av.VideoFrame, pixel_format: str, width: int | None = None) -> Pixels:
    try:
        result = frame.reformat(width=width, format=pixel_format, interpolation=_EXACT_CONVERSION, threads=1)
    except av.FFmpegError as error:
        raise ImageError(f"cannot convert the frame's colours: {error.strerror}") from error
    return np.asarray(result.to_ndarray(), np.uint8)


def _turn_of(frame: av.VideoFrame) -> Image.Transpose | None:
    """From the matrix itself, since `frame.rotation` takes a mirror for a half turn."""
    # `frame.side_data` would make a reference cycle, and keep each frame until the collector runs.
    matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if matrix is None:
        return None
    x_to_x, x_to_y, _, y_to_x, y_to_y = struct.unpack_from("5i", matrix)
    swaps = abs(x_to_y) > abs(x_to_x)
    columns, rows = (x_to_y, y_to_x) if swaps else (x_to_x, y_to_y)
    flip: int = SWAPS_AXES * swaps + REVERSES_ROWS * (rows < 0) + REVERSES_COLUMNS * (columns < 0)
    return TURNS_BY_FLIP[flip]
