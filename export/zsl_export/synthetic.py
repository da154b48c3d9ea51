"""Made-up images with the spectrum of photographs, so that export needs no data."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from zsl_runtime.core.arrays import Floats, Pixels

_SAME_ENCODER_COSINE = 0.999


def photo_like(count: int, side: int, seed: int) -> Pixels:
    """(count, side, side, 3): noise that fades with frequency, and is mostly grey."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((count, 1, side, side)) + 0.3 * random.standard_normal(
        (count, 3, side, side)
    )
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side))).clip(min=1 / side)
    images = np.fft.ifft2(np.fft.fft2(noise) / frequency**1.2).real
    pixels: Pixels = (127.5 + 64 * images / images.std()).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(pixels.transpose(0, 2, 3, 1))


def scenes(count: int, side: int, seed: int) -> Pixels:
    """(count, side, side, 3): a cluster of shapes and letters as the subject, before a blurred background."""
    random = np.random.default_rng(seed)
    drawn = []
    for background in photo_like(count, side, seed + 2):
        blurred = Image.fromarray(background).filter(ImageFilter.GaussianBlur(random.uniform(0, side / 28)))
        tint = Image.new("RGB", blurred.size, tuple(random.integers(0, 256, 3).tolist()))
        scene = Image.blend(blurred, tint, random.uniform(0, 0.9))
        pen, centre = ImageDraw.Draw(scene), random.uniform(0.27, 0.73, 2)
        for _ in range(random.integers(5, 60)):
            place, reach = side * random.normal(centre, 0.16), side * (0.013 + 0.18 * random.random(2) ** 3)
            colour = tuple((random.integers(0, 256) + random.integers(-50, 50, 3)).clip(0, 255).tolist())
            if random.random() < 0.1:
                word = "".join(random.choice(list("aeioustnrlCATB12"), 5))
                pen.text(tuple(place), word, colour, font_size=1 + side * random.uniform(0.04, 0.11))
            else:
                draw = (pen.ellipse, pen.ellipse, pen.rectangle, pen.line)[random.integers(4)]
                draw([*(place - reach), *(place + reach)], fill=colour)
        drawn.append(np.asarray(scene))
    grainy: Pixels = (0.85 * np.stack(drawn) + 0.15 * photo_like(count, side, seed + 3)).astype(np.uint8)
    return grainy


def probe_pixels(side: int) -> Pixels:
    return photo_like(2, side, seed=1)


def are_of_one_encoder(found: Floats, stored: Floats) -> bool:
    """Whether two sets of the probes' vectors agree."""
    return found.shape == stored.shape and bool((found * stored).sum(axis=1).min() >= _SAME_ENCODER_COSINE)
