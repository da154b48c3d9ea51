"""A file, PIL image or array to the pixels that the encoder takes, as a viewer would show them."""

import io
import math
import os
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, JpegImagePlugin

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.media.colour import opaque, to_srgb
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.jpeg.loading import load_jpeg, memory_to_load, reduction_for, resize_reduced
from zsl_runtime.media.memory import TooManyPixelsError, decoding_memory
from zsl_runtime.media.orientation import Turn, stored_box, turned, turned_size
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import UNKNOWN_FORMAT, Box, Raster, Size, cropped, is_large, open_raster
from zsl_runtime.media.region import Region

Content = str | bytes | Image.Image | NDArray[Any]
_ExactBox = tuple[float, float, float, float]

# Raise this when a file would decode to other pixels, so that cached vectors are not reused.
DECODING_VERSION = 3

# Formats of which Pillow can lose the depth or the colour space.
_READ_FROM_THE_FILE = ("PNG", "TIFF", "PPM", "AVIF", "JPEG2000")
_MOST_BYTES_READ_AT_ONCE = 1 << 20
_SHRINKAGE_LEFT = 4  # after averaging over whole pixels, so that the final filter hides its aliasing
_COPY_BYTES = 4  # for each pixel


class PictureInfo(NamedTuple):
    """What rows need of a picture besides its pixels."""

    size: Size  # upright
    turn: Turn = None
    taken: str | None = None


class Decoded(NamedTuple):
    info: PictureInfo
    parts: list[Pixels | ImageError]  # for each region: its pixels, or why it has none


class _Part(NamedTuple):
    """Where one region lies in the upright picture, and by how much it is to be scaled down."""

    box: Box
    used: _ExactBox  # as much of that as the encoder gets
    shrinkage: float


def decode(content: Content, recipe: ImageRecipe, region: Region | None = None) -> Pixels:
    """(height, width, 3) sRGB. A PIL image must be upright already. Raises `ImageError`."""
    (pixels,) = decode_parts(content, recipe, [region]).parts
    if isinstance(pixels, ImageError):
        raise pixels
    return pixels


def decode_parts(content: Content, recipe: ImageRecipe, regions: Sequence[Region | None]) -> Decoded:
    """As `decode`, but the regions share the work. None is the whole picture."""
    with _as_image_error():
        if isinstance(content, Image.Image):
            return _decode_raster(replace(from_pillow(content), turn=None), recipe, regions)
        if isinstance(content, np.ndarray):
            return _decode_raster(from_pillow(_from_array(content)), recipe, regions)
        with _opened(content) as file:
            if file.read(3) == b"\xff\xd8\xff":
                return _decode_jpeg(file, recipe, regions)
            return _decode_raster(open_raster(file), recipe, regions)


def info_of(content: Content) -> PictureInfo:
    """Reads size, turn and time from the header; only some RAW files need more. Raises `ImageError`."""
    return decode_parts(content, ImageRecipe(1, 1, "nearest"), []).info


def whole_picture(content: str | bytes) -> Image.Image:
    """Upright sRGB at its full size. Raises `ImageError`."""
    return Image.fromarray(decode(content, ImageRecipe(*info_of(content).size, "nearest")))


def upright_copy(image: Image.Image) -> Image.Image:
    """A loaded copy of the current frame, with its orientation tag applied."""
    with _as_image_error():
        file = image.fp if isinstance(image, ImageFile.ImageFile) and image.tile else None
        is_unread = file and image.format in _READ_FROM_THE_FILE and image.tell() == 0
        raster = open_raster(cast(BinaryIO, file)) if is_unread else from_pillow(image)
        with decoding_memory.reserved(raster.memory + _COPY_BYTES * math.prod(raster.size)):
            picture = raster.load(1)
            if isinstance(raster.colours, Cicp):
                picture = to_srgb(opaque(picture), raster.colours)
            picture = picture.copy() if raster.turn is None else picture.transpose(raster.turn)
        picture.info = {key: value for key, value in picture.info.items() if key == "transparency"}
        if isinstance(raster.colours, bytes):
            picture.info["icc_profile"] = raster.colours
        return picture


def _decode_raster(raster: Raster, recipe: ImageRecipe, regions: Sequence[Region | None]) -> Decoded:
    info, parts = _plan(raster, recipe, regions)
    pixels = {}
    if wanted := [part for part in parts if isinstance(part, _Part)]:
        shrinkage = min(part.shrinkage for part in wanted)
        memory = raster.memory + raster.detail_memory * (shrinkage < 2)
        with decoding_memory.reserved(memory + _memory_to_resize(raster, recipe, wanted)):
            picture = raster.load(shrinkage)
            pixels = {part: _resized(picture, raster, recipe, part) for part in wanted}
            del picture  # before the next one gets its memory
    return Decoded(info, [pixels[part] if isinstance(part, _Part) else part for part in parts])


def _decode_jpeg(file: BinaryIO, recipe: ImageRecipe, regions: Sequence[Region | None]) -> Decoded:
    """A large one is decoded at a reduced size, and turned only after it is resized.

    That is done once for each size that is needed, so that no region's pixels depend on the others.
    """

    def opened() -> JpegImagePlugin.JpegImageFile:
        file.seek(0)
        return JpegImagePlugin.JpegImageFile(file)

    unread: JpegImagePlugin.JpegImageFile | None
    raster = from_pillow(unread := opened())
    info, parts = _plan(raster, recipe, regions)
    reductions = {
        part: reduction_for(part.shrinkage, raster.size) for part in parts if isinstance(part, _Part)
    }
    pixels = {}
    for reduction in set(reductions.values()):
        wanted = [part for part in reductions if reductions[part] == reduction]
        jpeg, unread = unread or opened(), None
        memory = (
            memory_to_load(file, jpeg, reduction) + _memory_to_resize(raster, recipe, wanted) // reduction
        )
        with decoding_memory.reserved(memory):
            picture = load_jpeg(file, jpeg, reduction)
            for part in wanted:
                pixels[part] = (
                    _resized(picture, raster, recipe, part)
                    if reduction == 1
                    else _resized_from_reduced(picture, reduction, raster, recipe, part)
                )
            del picture, jpeg  # before the next one gets their memory
    return Decoded(info, [pixels[part] if isinstance(part, _Part) else part for part in parts])


def _memory_to_resize(raster: Raster, recipe: ImageRecipe, parts: list[_Part]) -> int:
    """A part is copied to be cut out and to be turned, then resized across, and then down."""

    def copied_pixels(part: _Part) -> int:
        width, height = part.box[2] - part.box[0], part.box[3] - part.box[1]
        narrowing = _narrowing(raster.size, part.shrinkage)
        copies = (narrowing > 1 or width * height < math.prod(raster.size)) + (raster.turn is not None)
        return copies * width * height // narrowing + recipe.width * height

    return _COPY_BYTES * (max(map(copied_pixels, parts)) + (len(parts) + 2) * recipe.width * recipe.height)


def _resized_from_reduced(
    picture: Image.Image, reduction: int, raster: Raster, recipe: ImageRecipe, part: _Part
) -> Pixels:
    left, top, right, bottom = (edge / reduction for edge in stored_box(part.used, raster.size, raster.turn))
    size = turned_size((recipe.width, recipe.height), raster.turn)
    picture = resize_reduced(picture, size, _filter_of(recipe), (left, top, right, bottom))
    return np.asarray(to_srgb(turned(picture, raster.turn), raster.colours))


def _resized(picture: Image.Image, raster: Raster, recipe: ImageRecipe, part: _Part) -> Pixels:
    box = part.box
    picture = _cut_out(picture, raster.size, stored_box(box, raster.size, raster.turn), part.shrinkage)
    picture = turned(opaque(picture), raster.turn)
    size = box[2] - box[0], box[3] - box[1]
    across, down = picture.width / size[0], picture.height / size[1]
    left, top, right, bottom = centre_box(size, recipe)
    centre = left * across, top * down, min(right * across, picture.width), min(bottom * down, picture.height)
    return np.asarray(
        to_srgb(picture.resize((recipe.width, recipe.height), _filter_of(recipe), centre), raster.colours)
    )


def _cut_out(picture: Image.Image, size: Size, box: Box, shrinkage: float) -> Image.Image:
    """`picture` shows one of `size`, perhaps at another scale. A large one is also narrowed."""
    if picture.size != size:
        left, top, right, bottom = np.multiply(box, picture.size * 2) / (size * 2)
        box = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        shrinkage *= picture.width / size[0]
    if (narrowing := _narrowing(picture.size, shrinkage)) == 1:
        return cropped(picture, box)
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode == "1" else picture.mode
    mode = mode if mode in ("RGBA", "L", "CMYK") else "RGB"  # those that can be averaged
    return (picture if picture.mode == mode else picture.convert(mode)).reduce((narrowing, 1), box)


def _narrowing(size: Size, shrinkage: float) -> int:
    return max(1, int(shrinkage / _SHRINKAGE_LEFT)) if is_large(size) else 1


def _plan(
    raster: Raster, recipe: ImageRecipe, regions: Sequence[Region | None]
) -> tuple[PictureInfo, list[_Part | ImageError]]:
    upright = turned_size(raster.size, raster.turn)

    def part_of(region: Region | None) -> _Part | ImageError:
        try:
            x, y, end_x, end_y = box = region.box(*upright, raster.turn) if region else (0, 0, *upright)
        except ImageError as error:
            return error
        left, top, right, bottom = centre_box((end_x - x, end_y - y), recipe)
        shrinkage = min((right - left) / recipe.width, (bottom - top) / recipe.height)
        return _Part(box, (x + left, y + top, x + right, y + bottom), shrinkage)

    return PictureInfo(upright, raster.turn, raster.taken), list(map(part_of, regions))


def centre_box(size: Size, recipe: ImageRecipe) -> _ExactBox:
    """The part of a picture that is left after scaling its shorter side to `shortest_edge` and cropping."""
    if not recipe.shortest_edge:
        return 0, 0, *size
    spans = []
    for side, kept in zip(size, (recipe.width, recipe.height), strict=True):
        scaled = recipe.shortest_edge * side // min(size)
        start = (scaled - kept) // 2
        spans.append((start * side / scaled, (start + kept) * side / scaled))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def _filter_of(recipe: ImageRecipe) -> Image.Resampling:
    return Image.Resampling[recipe.resample.upper()]


def _opened(content: str | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        if not content:
            raise ImageError("the image is empty")
        return io.BytesIO(content)
    if check_file(content) > _MOST_BYTES_READ_AT_ONCE:
        return open(content, "rb")
    with open(content, "rb", buffering=0) as file:  # each later seek and read would hand over the GIL
        return io.BytesIO(file.readall())


def check_file(path: str) -> int:
    """Returns the file's size. Raises `ImageError` if it is empty or no regular file."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ImageError("not a regular file")
    if status.st_size == 0:
        raise ImageError("the file is empty")
    return status.st_size


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(
            f"an array must be uint8 and (height, width), (height, width, 3) or (height, width, 4), "
            f"not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array)


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise TooManyPixelsError("the image has more pixels than Pillow's MAX_IMAGE_PIXELS allows") from None
    except (SyntaxError, struct.error):  # as Pillow's readers refuse a header
        raise ImageError(UNKNOWN_FORMAT) from None
    except Exception as error:  # decoders raise many kinds on a damaged file
        problem = "cannot read the file" if getattr(error, "errno", None) else "cannot decode the image"
        raise ImageError(f"{problem}: {cause_of(error).strip()}") from error
