"""Bit depth, transparency and colour profiles. Pillow's `convert("RGB")` gets all three wrong."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

# Pillow brings these PNG samples to 8 bits, but leaves the transparent colour as the file has it.
_KEY_TO_8_BITS: dict[str, Callable[..., int | tuple[int, ...]]] = {
    "L;2": lambda key: key * 85,
    "L;4": lambda key: key * 17,
    "RGB;16B": lambda key: tuple(channel >> 8 for channel in key),
}


def depth_mender(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Call before loading, which forgets the file's bit depth. The result mends the loaded image."""
    tiles = getattr(image, "tile", None)
    convert_key = _KEY_TO_8_BITS.get(tiles[0].args) if image.format == "PNG" and tiles else None

    def mend(loaded: Image.Image) -> Image.Image:
        if loaded.mode.startswith(("I", "F")):
            return _deep_grey_to_8_bits(loaded)
        if convert_key and "transparency" in loaded.info:
            loaded = loaded.copy()
            loaded.info["transparency"] = convert_key(loaded.info["transparency"])
        return loaded

    return mend


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    white = 1 if image.mode == "F" else 4095 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else 65535
    levels = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=white, neginf=0)
    if image.mode == "I" and image.format != "PPM" and levels.max() <= 255:  # 8-bit values in wide integers
        white = 255
    black = 0
    if levels.min() < 0 or levels.max() > white:  # measurements with no fixed range
        black, white = levels.min(), levels.max()
    levels -= black
    levels *= 255 / (white - black or 1)
    grey = np.rint(levels, out=levels).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        grey = 255 - grey
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def opaque_8_bit(image: Image.Image) -> Image.Image:
    """The image as RGB, greyscale or CMYK, with any transparency composited on white."""
    if image.has_transparency_data:
        translucent = image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(translucent, mask=translucent)
        return page
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    transform = _transform_to_srgb(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        # Without its one-pixel cache a transform can be shared between threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):  # viewers ignore a broken or mismatched profile too
        return None
