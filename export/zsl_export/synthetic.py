"""Made-up images with the spectrum of photographs, so that export needs no data."""

import numpy as np

from zsl_runtime.arrays import Pixels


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


def probe_pixels(side: int) -> Pixels:
    return photo_like(2, side, seed=1)
