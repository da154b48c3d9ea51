"""A decoded frame as a player would show it."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av
import av.filter
import numpy as np
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.reformatter import VideoReformatter
from PIL import Image

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.decode import Content, Decoded, PictureInfo, decode, decode_parts
from zsl_runtime.media.hdr import Cicp, tone_mapped
from zsl_runtime.media.orientation import (
    REVERSES_COLUMNS,
    REVERSES_ROWS,
    SWAPS_AXES,
    TURNS_BY_FLIP,
    stored_box,
    turned,
    turned_size,
)
from zsl_runtime.media.readers.raster import Box, Size
from zsl_runtime.media.region import Region

# Accurate rounding and full chroma. The default is a level darker than the original.
_EXACT_CONVERSION = 0x40000 | 0x2000
_FILTERS = {"bilinear": 0x2, "bicubic": 0x4, "lanczos": 0x200}  # FFmpeg's that match Pillow's
_LEAST_SHRINKAGE = 3  # below it there is little to gain


@dataclass(frozen=True)
class Frame:
    """Called, it gives the whole picture."""

    decoded: av.VideoFrame
    aspect: Fraction

    def __call__(self) -> Image.Image:
        return picture_of(self.decoded, self.aspect)


def decode_frame(
    content: Content | Callable[[], Image.Image], recipe: ImageRecipe, regions: Sequence[Region | None]
) -> Decoded:
    """As `decode_parts`. HD video is shrunk before its colours are converted, in a ninth of the time."""
    if isinstance(content, Frame) and recipe.resample in _FILTERS:
        frame, size = content.decoded, _shown_size(content.decoded, content.aspect)
        if frame.format.name.startswith("yuv") and _is_large(size, recipe):
            info = PictureInfo(turned_size(size, _turn_of(frame)))
            return Decoded(info, [_shrunk(frame, size, recipe, region) for region in regions])
    return decode_parts(content() if callable(content) else content, recipe, regions)


def picture_of(frame: av.VideoFrame, aspect: Fraction) -> Image.Image:
    """Upright RGB with square pixels, at full size."""
    return turned(_in_srgb(frame, _shown_size(frame, aspect)), _turn_of(frame))


def converted(
    frame: av.VideoFrame, pixel_format: str, size: Size | None = None, resample: str = "bilinear"
) -> Pixels:
    width, height = size or (frame.width, frame.height)
    flags = _FILTERS[resample] | _EXACT_CONVERSION
    try:
        # `frame.reformat` would share one converter between the threads that read a frame.
        result = VideoReformatter().reformat(
            frame, width, height, pixel_format, interpolation=flags, threads=1
        )
    except av.FFmpegError as error:
        raise ImageError(f"cannot convert the frame's colours: {error.strerror}") from error
    return np.asarray(result.to_ndarray(), np.uint8)


def cropped(frame: av.VideoFrame, box: Box) -> av.VideoFrame:
    """Without a copy."""
    left, top, right, bottom = box
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    cut = graph.add("crop", f"{right - left}:{bottom - top}:{left}:{top}:exact=1")
    graph.link_nodes(source, cut, graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _shown_size(frame: av.VideoFrame, aspect: Fraction) -> Size:
    return max(1, round(frame.width * aspect)), frame.height


def _in_srgb(frame: av.VideoFrame, size: Size, resample: str = "bilinear") -> Image.Image:
    picture = Image.fromarray(converted(frame, "rgb24", size, resample))
    return tone_mapped(picture, Cicp(frame.color_primaries, frame.color_trc))


def _is_large(size: Size, recipe: ImageRecipe) -> bool:
    return min(size) >= _LEAST_SHRINKAGE * max(recipe.width, recipe.height)


def _shrunk(
    frame: av.VideoFrame, size: Size, recipe: ImageRecipe, region: Region | None
) -> Pixels | ImageError:
    """`size` is the frame's with square pixels."""
    turn, across = _turn_of(frame), frame.width / size[0]
    if region:
        try:
            left, top, right, bottom = stored_box(region.box(*turned_size(size, turn)), size, turn)
        except ImageError as error:
            return error
        size = right - left, bottom - top
        x, y = int(left * across) // 2 * 2, top // 2 * 2  # pairs of pixels share a colour
        frame = cropped(frame, (x, y, min(math.ceil(right * across), frame.width), bottom))
        if not _is_large(size, recipe):  # here a pixel more would show
            spare = left - round(x / across), top - y
            wider = size[0] + spare[0], size[1] + spare[1]
            return decode(turned(_in_srgb(frame, wider).crop((*spare, *wider)), turn), recipe)
    if edge := recipe.shortest_edge:  # `decode` then cuts out the middle
        size = edge * size[0] // min(size), edge * size[1] // min(size)
    else:
        size = turned_size((recipe.width, recipe.height), turn)
    return decode(turned(_in_srgb(frame, size, recipe.resample), turn), recipe)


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
