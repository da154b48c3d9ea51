"""A very large HEIC or AVIF picture, decoded by FFmpeg a row of tiles at a time."""

import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from PIL import Image

from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.orientation import TURNS, Turn, turned
from zsl_runtime.media.readers.heif_items import Item
from zsl_runtime.media.readers.raster import Crop, Raster, check_size, crop_strips, strip_rows
from zsl_runtime.media.video.pictures import converted, cropped


def from_tiles(item: Item) -> Raster:
    check_size(item.size)
    (width, height), left, top = item.size, 0, 0
    if aperture := item.find(b"clap"):  # a size, and its offset from the centre
        shown = [Fraction(*pair) for pair in struct.iter_unpack(">iI", aperture)]
        left, top = int((width - shown[0]) / 2 + shown[2]), int((height - shown[1]) / 2 + shown[3])
        width, height = int(shown[0]), int(shown[1])

    def read(crop: Crop) -> Image.Image:
        start, first, end, last = crop.box
        crop = crop._replace(box=(start + left, first + top, end + left, last + top))
        picture = crop_strips(_strips(item, "rgb24"), item.size, crop)
        if item.alpha:
            picture.putalpha(crop_strips(_strips(item.alpha, "gray"), item.size, crop))
        return picture

    return Raster((width, height), read, _turn_of(item))


def _turn_of(item: Item) -> Turn:
    """The one turn that does the same as its rotation and mirroring together."""
    marked = result = Image.frombytes("L", (2, 2), bytes(range(4)))
    for kind, body in item.properties:
        if kind == b"irot":
            result = result.rotate(90 * (body[0] & 3))
        elif kind == b"imir":
            result = turned(result, TURNS[2 if body[0] & 1 else 4])
    return next((turn for turn in TURNS.values() if turned(marked, turn) == result), None)


def _strips(item: Item, pixel_format: str) -> Iterator[Image.Image]:
    tiles = item.tiles or [item]
    across = math.ceil(item.size[0] / tiles[0].size[0])
    for first in range(0, len(tiles), across):
        row = [_tile_strips(tile, item.nclx, pixel_format) for tile in tiles[first : first + across]]
        for parts in zip(*row, strict=True):
            yield Image.fromarray(np.hstack(parts))


def _tile_strips(tile: Item, nclx: tuple[int, ...] | None, pixel_format: str) -> Iterator[Pixels]:
    frame = _decoded(tile)
    if nclx:
        frame.colorspace, frame.color_range = nclx[2], ColorRange.JPEG if nclx[3] >> 7 else ColorRange.MPEG
    for top, bottom in strip_rows(tile.size):  # a tile can be the whole picture
        yield converted(cropped(frame, (0, top, tile.size[0], bottom)), pixel_format)


def _decoded(tile: Item) -> av.VideoFrame:
    hevc = tile.find(b"hvcC")
    decoder = cast(av.VideoCodecContext, av.CodecContext.create("hevc" if hevc else "libdav1d", "r"))
    decoder.extradata, decoder.thread_count = hevc, 1
    decoder.options = {"err_detect": "explode"}
    frames = [*decoder.decode(av.Packet(b"".join(tile.extents))), *decoder.decode(None)]
    if not frames or frames[0].is_corrupt:
        raise ImageError("the image is cut off or damaged")
    return frames[0]
