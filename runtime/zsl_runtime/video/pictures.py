"""A decoded frame as a player would show it."""

import struct
import threading
from fractions import Fraction

import av
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from PIL import Image

from zsl_runtime.errors import ImageError

# Bilinear, accurate rounding and full chroma. The default is a level darker than the original.
_EXACT_CONVERSION = 0x2 | 0x40000 | 0x2000
# One for all frames, since it takes a second to build its table.
_tone_mapper, _tone_mapper_lock = VideoReformatter(), threading.Lock()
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
        # HDR10 would look washed out, whereas HLG is made to be shown as it is. This is a step of its own
        # because FFmpeg 8.1 tints the picture if it is asked for both at once.
        if frame.color_trc == ColorTrc.SMPTE2084:
            with _tone_mapper_lock:
                rgb = _tone_mapper.reformat(
                    rgb, dst_color_trc=ColorTrc.BT709, dst_color_primaries=ColorPrimaries.BT709, threads=1
                )
    except av.FFmpegError as error:
        raise ImageError(f"cannot convert the frame's colours: {error.strerror}") from error
    picture, turn = Image.fromarray(rgb.to_ndarray()), _turn_of(frame)
    return picture if turn is None else picture.transpose(turn)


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
