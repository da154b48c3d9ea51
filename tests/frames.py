"""What cameras give when they see nothing, and the text that they stamp on it."""

import io

import numpy as np
from PIL import Image, ImageDraw


def blank(shade, noise=0, vignette=0, size=(320, 240), quality=85, seed=0):
    y, x = np.mgrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    lit = np.broadcast_to(shade, 3) / (1 + vignette * (x * x + y * y)[..., None]) ** 2
    return as_jpeg(lit + np.random.default_rng(seed).normal(0, noise, lit.shape), quality)


def dimmed(pixels, share):
    return as_jpeg(share * pixels + np.random.default_rng(0).normal(0, 1.5, pixels.shape))


def as_jpeg(values, quality=85):
    file = io.BytesIO()
    Image.fromarray(values.round().clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=quality)
    return Image.open(file)


def stamped(image, text, height=0.05, at_top=False, bar=None):
    image, size = image.convert("RGB"), round(height * image.height)
    pen, top = ImageDraw.Draw(image), 0 if at_top else image.height - 1.5 * size
    if bar:
        pen.rectangle([0, top, image.width, top + 1.5 * size], fill=bar)
    pen.text((size / 2, top + 0.15 * size), text, "black" if bar == "white" else "white", font_size=size)
    return image
