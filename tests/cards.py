"""Trail cameras' cards, drawn: a forest, with a cat or an astronaut in it or nobody."""

from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from clips import noisy, scene
from frames import draw_forest
from zsl_runtime.media.capture_time import exif_of

START = datetime(2024, 5, 7, 8)
SIZE, SUBJECT = (640, 480), (140, 110)


@cache
def forest():
    return np.asarray(draw_forest().convert("RGB").resize(SIZE))


def view(subject=None, x=0, ground=None):
    pixels = (forest() if ground is None else ground).copy()
    if subject:
        pixels[280 : 280 + SUBJECT[1], x : x + SUBJECT[0]] = scene(subject, SUBJECT)
    return pixels


def write_photo(path, seconds, pixels=None, camera=None):
    """`seconds` after the start, or None for a photo with no time."""
    exif = Image.Exif() if seconds is None else exif_of((START + timedelta(seconds=seconds)).isoformat())
    if camera:
        exif[Base.Model] = camera
    pixels = forest()[::8, ::8] if pixels is None else pixels
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noisy([pixels], 2, int(seconds or 0))[0]).save(path, exif=exif, quality=90)
    return str(path)
