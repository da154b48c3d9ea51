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


def draw_forest():
    image, random = Image.new("RGB", (640, 480), (120, 150, 110)), np.random.default_rng(0)
    pen = ImageDraw.Draw(image)
    pen.rectangle([0, 300, 640, 480], (60, 100, 40))
    for left, width, foot in random.integers([0, 6, 320], [640, 20, 390], (36, 3)):
        pen.rectangle([left, 0, left + width, foot], (int(60 + width), 50, 35))
    return image
