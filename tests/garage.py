"""Draws what a camera sees of a garage."""

import numpy as np
from PIL import Image, ImageDraw

from clips import noisy, scene

DOOR = (0.3, 0.3, 0.5, 0.6)


def garage(is_open, is_night=False, seed=0):
    """At night it is dim and grey, as in infrared light."""
    picture = Image.fromarray((scene("wall", (640, 360)) * [1.3, 0.9, 0.7]).clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, 640, 60), "#9cc4ee")
    draw.rectangle((0, 315, 640, 360), "#8a8a86")
    draw.rectangle((210, 120, 495, 315), "#2a2724" if is_open else "#dcdad2", "white", 6)
    for top in range(150, 151 if is_open else 315, 33):
        draw.rectangle((216, top - 24, 489, top), "#e8e6de", "#a8a69e", 2)
    for top in (190, 230, 270) if is_open else ():
        draw.rectangle((240, top, 330, top + 5), "#6a5232")
        draw.rectangle((top + 60, top - 20, top + 85, top), "#7a3a2a")
    pixels = np.asarray(picture.convert("L").convert("RGB")) * 0.5 if is_night else np.asarray(picture)
    return noisy([pixels], 2, seed)[0]
