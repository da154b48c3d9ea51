"""Puts a picture with transparency on a background against which it can be seen."""

import math

import numpy as np
from PIL import Image, ImageFilter

_LIGHT, _DARK = 176, 64  # a colour fades into white, or into black, if all its channels are beyond these
_MOST_SHARE_LOST = 1 / 3  # just above what an even spread of greys loses
_SAMPLE_SIDE = 256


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
