"""Converts a picture to sRGB, and puts one with transparency on a background where it can be seen."""

import io
import math
import re
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms, ImageFilter

from zsl_runtime.media.hdr import Cicp, tone_mapped

ColourSpace = Cicp | bytes | None  # the code points of an HDR space, or an ICC profile

_CICP_TAG = re.compile(rb"cicp\0{4}(..)", re.DOTALL)
_LIGHT, _DARK = 176, 64  # a colour fades into white, or into black, if all its channels are beyond these
_MOST_SHARE_LOST = 1 / 3  # just above what an even spread of greys loses
_SAMPLE_SIDE = 256


def colour_space(profile: object, codes: Cicp | None = None) -> ColourSpace:
    """The colour space that a file states. An ICC profile cannot convert HDR, so its code points are used."""
    if codes and codes.is_hdr:
        return codes
    if not isinstance(profile, bytes):
        return None
    tag = _CICP_TAG.search(profile)
    return Cicp(*tag[1]) if tag and Cicp(*tag[1]).is_hdr else profile


def to_srgb(image: Image.Image, space: ColourSpace) -> Image.Image:
    if isinstance(space, Cicp):
        return tone_mapped(image.convert("RGB"), space)
    transform = _transform_to_srgb(space, image.mode) if space else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")  # which would copy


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


def opaque(image: Image.Image) -> Image.Image:
    """An 8-bit image as RGB, greyscale or CMYK."""
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
    translucent = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, _background_for(translucent))
    page.paste(translucent, mask=translucent)
    return page


def _background_for(image: Image.Image) -> str:
    """White, unless much of the drawing is light and has no darker outline to set it off."""
    if image.getchannel("A").getextrema()[0] == 255:  # as in most screenshots
        return "white"
    sample = image.reduce(math.ceil(max(image.size) / _SAMPLE_SIDE))
    alpha = sample.getchannel("A")
    ink = np.asarray(alpha, np.float32)
    outline = ink * (255 - np.asarray(alpha.filter(ImageFilter.MinFilter(3))))
    colours = np.asarray(sample)[..., :3]
    light, dark = colours.min(axis=2) > _LIGHT, colours.max(axis=2) < _DARK
    if any(part[light].sum() <= _MOST_SHARE_LOST * part.sum() for part in (ink, outline)):
        return "white"
    return "black" if outline[dark].sum() <= _MOST_SHARE_LOST * outline.sum() else "grey"
