"""A file, PIL image or array to the pixels that the encoder takes, as a viewer would show them."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.core.forks import ForkSafeLock
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.media.colour import depth_mender, opaque_8_bit, to_srgb
from zsl_runtime.media.jpeg.loading import load_jpeg, reduction_for, resize_reduced
from zsl_runtime.media.region import Region

# Raise this when a file would decode to other pixels, so that cached vectors are not reused.
DECODING_VERSION = 2
MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000

# Pillow knows more formats, but some of them start other programs.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
# Those that reverse the stored picture's columns, and its rows.
_REVERSING = [[_TURNS[orientation] for orientation in own] for own in ((2, 3, 7, 8), (3, 4, 6, 7))]
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} pixels a side"
# Photos above this size take 120 MB to 1 GB each, so only half of the cores decode one at a time.
_HUGE_PIXELS = 30_000_000
_huge_photos = ForkSafeLock(max(1, allowed_cores() // 2))

pillow_heif.register_heif_opener()
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors write megabytes of XMP
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit refuses a 200-megapixel phone photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode(
    content: str | bytes | Image.Image | NDArray[Any], recipe: ImageRecipe, region: Region | None = None
) -> Pixels:
    """(height, width, 3) sRGB. A PIL image must come from `upright_copy`. Raises `ImageError`."""
    with _as_image_error():
        if isinstance(content, Image.Image):
            return _resize(content, None, recipe, region)
        if isinstance(content, np.ndarray):
            return _resize(*_load(_from_array(content)), recipe, region)
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if it is rotated.
        with _opened(content) as file, Image.open(file, formats=_FORMATS) as image:
            _check_size(image)
            with _huge_photos.lock if image.width * image.height > _HUGE_PIXELS else nullcontext():
                if image.format in ("JPEG", "MPO"):
                    return _decode_jpeg(file, image, recipe, region)
                return _resize(*_load(image), recipe, region)


def upright_copy(image: Image.Image) -> Image.Image:
    """A loaded copy of the current frame, with its orientation tag applied."""
    with _as_image_error():
        loaded, turn = _load(image)
        return loaded.copy() if turn is None else loaded.transpose(turn)


def _decode_jpeg(file: BinaryIO, jpeg: Image.Image, recipe: ImageRecipe, region: Region | None) -> Pixels:
    """A large one is decoded at a reduced size, and turned only after it is resized."""
    turn, stored = _turn_of(jpeg), jpeg.size
    order = -1 if turn in _SIDEWAYS else 1
    size = (recipe.width, recipe.height)
    spans = _spans_used(stored[::order], recipe, region)
    reduction = reduction_for(
        min((end - start) / side for (start, end), side in zip(spans, size, strict=True))
    )
    picture = load_jpeg(file, jpeg, reduction)
    if reduction == 1:
        return _resize(picture, turn, recipe, region)
    (left, right), (top, bottom) = (
        (side - end, side - start) if turn in reversing else (start, end)
        for (start, end), side, reversing in zip(spans[::order], stored, _REVERSING, strict=True)
    )
    box = left / reduction, top / reduction, right / reduction, bottom / reduction
    picture = resize_reduced(picture, size[::order], Image.Resampling[recipe.resample.upper()], box)
    return np.asarray(
        to_srgb(picture if turn is None else picture.transpose(turn), jpeg.info.get("icc_profile"))
    )


def _spans_used(
    upright: tuple[int, ...], recipe: ImageRecipe, region: Region | None
) -> list[tuple[float, float]]:
    """Across and down, the part of a picture that reaches the encoder."""
    left, top, right, bottom = region.box(*upright) if region else (0, 0, *upright)
    size = right - left, bottom - top
    box = (
        _centre_box(size, (recipe.width, recipe.height), recipe.shortest_edge)
        if recipe.shortest_edge
        else (0, 0, *size)
    )
    return [(left + box[0], left + box[2]), (top + box[1], top + box[3])]


def _load(image: Image.Image) -> tuple[Image.Image, Image.Transpose | None]:
    _check_size(image)
    mend_depth = depth_mender(image)
    image.load()
    return mend_depth(image), _turn_of(image)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo whose metadata is broken
        return None


def _resize(
    image: Image.Image, turn: Image.Transpose | None, recipe: ImageRecipe, region: Region | None
) -> Pixels:
    size, resample = (recipe.width, recipe.height), Image.Resampling[recipe.resample.upper()]
    picture = opaque_8_bit(image)
    keeps_all = recipe.shortest_edge is None and region is None
    if turn is not None and keeps_all and image.width * image.height > _HUGE_PIXELS:
        # Shrinking before turning changes only the rounding, and spares a full-size copy.
        picture = picture.resize(size[::-1] if turn in _SIDEWAYS else size, resample)
    if turn is not None:
        picture = picture.transpose(turn)
    if region:
        picture = region.crop(picture)
    box = _centre_box(picture.size, size, recipe.shortest_edge) if recipe.shortest_edge else None
    return np.asarray(to_srgb(picture.resize(size, resample, box), image.info.get("icc_profile")))


def _centre_box(size: tuple[int, int], crop: tuple[int, int], edge: int) -> tuple[float, float, float, float]:
    """The part of a picture that is left after scaling its shorter side to `edge` and cropping."""
    spans = []
    for side, kept in zip(size, crop, strict=True):
        scaled = edge * side // min(size)
        start = (scaled - kept) // 2
        spans.append((start * side / scaled, (start + kept) * side / scaled))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def _opened(content: str | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    check_file(content)
    return open(content, "rb")


def check_file(path: str) -> None:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ImageError("not a regular file")
    if status.st_size == 0:
        raise ImageError("the file is empty")


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise ImageError(f"{image.width} x {image.height} pixels is {_TOO_LARGE}")
    if 0 in image.size:
        raise ImageError("the image has no pixels")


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
        raise ImageError(f"the image is {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise ImageError("not an image in a supported format, or its header is damaged") from None
    except Exception as error:  # decoders raise many kinds on a damaged file
        problem = "cannot read the file" if getattr(error, "errno", None) else "cannot decode the image"
        raise ImageError(f"{problem}: {cause_of(error).strip()}") from error


def pixels_or_error(path: str, recipe: ImageRecipe) -> Pixels | ImageError:
    try:
        return decode(path, recipe)
    except ImageError as error:
        return error
