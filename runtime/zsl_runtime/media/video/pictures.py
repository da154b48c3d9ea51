"""A decoded frame as a player would show it."""

import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.reformatter import ColorTrc
from PIL import Image, ImageFilter

from zsl_runtime.core.errors import ImageError

# Bilinear, accurate rounding and full chroma. The default is a level darker than the original.
_EXACT_CONVERSION = 0x2 | 0x40000 | 0x2000
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_WHITE_NITS, _KNEE, _TABLE_SIDE = 203, 0.75, 49
# By whether a display matrix swaps the axes, and whether it then reverses x and y.
_TURNS = {
    (False, True, False): Image.Transpose.FLIP_LEFT_RIGHT,
    (False, False, True): Image.Transpose.FLIP_TOP_BOTTOM,
    (False, True, True): Image.Transpose.ROTATE_180,
    (True, False, False): Image.Transpose.TRANSPOSE,
    (True, True, False): Image.Transpose.ROTATE_270,
    (True, False, True): Image.Transpose.ROTATE_90,
    (True, True, True): Image.Transpose.TRANSVERSE,
}


def picture_of(frame: av.VideoFrame, aspect: Fraction) -> Image.Image:
    """Upright RGB with square pixels, at full size: shrinking is left to the filter that photos get."""
    width = max(1, round(frame.width * aspect))
    try:
        rgb = frame.reformat(width=width, format="rgb24", interpolation=_EXACT_CONVERSION, threads=1)
    except av.FFmpegError as error:
        raise ImageError(f"cannot convert the frame's colours: {error.strerror}") from error
    picture, turn = Image.fromarray(rgb.to_ndarray()), _turn_of(frame)
    if (
        frame.color_trc == ColorTrc.SMPTE2084
    ):  # it would look washed out, whereas HLG is made to be shown as is
        picture = picture.filter(_hdr10_to_sdr())
    return picture if turn is None else picture.transpose(turn)


@cache
def _hdr10_to_sdr() -> ImageFilter.Color3DLUT:
    """By BT.2100's curve, with highlights rolled off. PyAV cannot do this before version 18."""
    signal = np.linspace(0, 1, _TABLE_SIDE) ** (1 / 78.84375)
    nits = 10_000 * ((signal - 0.8359375).clip(0) / (18.8515625 - 18.6875 * signal)) ** (1 / 0.1593017578125)
    blue, green, red = np.meshgrid(nits, nits, nits, indexing="ij")
    light = (np.stack([red, green, blue], axis=-1) @ _BT2020_TO_BT709.T / _WHITE_NITS).clip(0)
    peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
    light *= (1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak
    return ImageFilter.Color3DLUT(_TABLE_SIDE, (light ** (1 / 2.4)).astype(np.float32))


def _turn_of(frame: av.VideoFrame) -> Image.Transpose | None:
    """From the matrix itself, since `frame.rotation` takes a mirror for a half turn."""
    # `frame.side_data` would make a reference cycle, and keep each frame until the collector runs.
    matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if matrix is None:
        return None
    x_to_x, x_to_y, _, y_to_x, y_to_y = struct.unpack_from("5i", matrix)
    if abs(x_to_y) > abs(x_to_x):
        return _TURNS.get((True, y_to_x < 0, x_to_y < 0))
    return _TURNS.get((False, x_to_x < 0, y_to_y < 0))
