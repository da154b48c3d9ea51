"""A file, PIL image or array to the pixels that the encoder takes, as a viewer would show them."""

import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from zsl_runtime.arrays import Pixels
from zsl_runtime.colour import depth_mender, opaque_8_bit, to_srgb
from zsl_runtime.errors import ImageError, cause_of
from zsl_runtime.manifest import ImageRecipe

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
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} pixels a side"
# Photos above this size take turns, so that memory does not grow to a gigabyte for every core.
_HUGE_PIXELS = 60_000_000
_JPEG_LOOKAHEAD_BYTES = 16
_one_huge_photo = threading.Lock()

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit refuses a 200-megapixel phone photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode(content: str | Image.Image | NDArray[Any], recipe: ImageRecipe) -> Pixels:
    """(height, width, 3) sRGB. A PIL image must come from `load_upright`. Raises `ImageError`."""
    with _as_image_error():
        if isinstance(content, Image.Image):
            return _squash(content, recipe)
        if isinstance(content, np.ndarray):
            return _squash(load_upright(_from_array(content)), recipe)
        _check_file(content)
        with Image.open(content, formats=_FORMATS) as image:
            _check_size(image)
            with _one_huge_photo if image.width * image.height > _HUGE_PIXELS else nullcontext():
                upright = load_upright(image)
                if image.format in ("JPEG", "MPO"):
                    _check_not_filled_in(content, image)
                return _squash(upright, recipe)


def load_upright(image: Image.Image) -> Image.Image:
    """Load the current frame and apply its orientation tag. May return `image` itself."""
    with _as_image_error():
        _check_size(image)
        mend_depth = depth_mender(image)
        image.load()
        turn = _turn_of(image)
        image = mend_depth(image)
        return image if turn is None else image.transpose(turn)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo whose metadata is broken
        return None


def _squash(image: Image.Image, recipe: ImageRecipe) -> Pixels:
    small = opaque_8_bit(image).resize(
        (recipe.width, recipe.height), Image.Resampling[recipe.resample.upper()]
    )
    return np.asarray(to_srgb(small, image.info.get("icc_profile")))


def _check_file(path: str) -> None:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ImageError("not a regular file")
    if status.st_size == 0:
        raise ImageError("the file is empty")


def _check_not_filled_in(path: str, jpeg: Image.Image) -> None:
    """libjpeg invents the rest of a cut-off file that was closed with an end marker, or padded with zeros.

    A file that looks so is decoded again without that ending. Only a whole picture survives that.
    """
    with open(path, "rb") as file:
        file.seek(-_JPEG_LOOKAHEAD_BYTES, os.SEEK_END)
        padded = not any(file.read())
        if not padded and jpeg.getpixel((jpeg.width - 1, jpeg.height - 1)) not in (128, (128, 128, 128)):
            return
        file.seek(0)
        content = file.read().rstrip(b"\0")
    if not jpeg.info.get("progressive"):  # those cannot be decoded without their end marker
        content = content.removesuffix(b"\xff\xd9") + bytes(_JPEG_LOOKAHEAD_BYTES)
    Image.open(io.BytesIO(content)).load()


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
