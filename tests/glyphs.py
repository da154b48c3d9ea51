"""Made-up handwriting, drawn from a seed: each class is a few strokes, and each image a shaky copy."""

import numpy as np
from PIL import Image, ImageDraw


def write_glyphs(folder, sizes, seed):
    """A folder for each class, with as many images as `sizes` says."""
    random = np.random.default_rng(seed)
    for index, size in enumerate(sizes):
        points = random.uniform(10, 54, (5, 2))
        (folder / f"glyph_{seed}_{index:02}").mkdir(parents=True)
        for number in range(size):
            image, shaky = Image.new("1", (64, 64), 1), points + random.normal(0, 1.5, points.shape)
            ImageDraw.Draw(image).line((shaky + random.uniform(-4, 4, 2)).ravel().tolist(), 0, 2)
            image.save(folder / f"glyph_{seed}_{index:02}" / f"{number}.png")
    return folder
