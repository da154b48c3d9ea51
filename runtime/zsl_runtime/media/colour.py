"""From a picture's colour space to sRGB."""

import io
import re
from functools import lru_cache

from PIL import Image, ImageCms

from zsl_runtime.media.hdr import Cicp, tone_mapped

ColourSpace = Cicp | bytes | None  # the code points of an HDR space, or an ICC profile

_CICP_TAG = re.compile(rb"cicp\0{4}(..)", re.DOTALL)


def colour_space(profile: object, codes: Cicp | None = None) -> ColourSpace:
    """From what a file says. An ICC profile cannot convert HDR, and so holds code points too."""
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
