"""A small zero-shot task, drawn from a seed: shapes in colours. Two combinations have no training images."""

from itertools import product

import numpy as np
from PIL import Image, ImageDraw

COLOURS = ["red", "green", "blue", "yellow"]
SHAPES = {"triangle": 3, "square": 4, "circle": 60}
CLASSES = [f"{colour} {shape}" for colour, shape in product(COLOURS, SHAPES)]
UNSEEN = ["blue triangle", "red circle"]
SEEN = [name for name in CLASSES if name not in UNSEEN]
WORDS = [*COLOURS, *SHAPES]


def draw(name, random):
    colour, shape = name.split()
    image = Image.new("RGB", (160, 160), tuple(random.integers(215, 256, 3)))
    circle = (*random.integers(60, 100, 2).tolist(), int(random.integers(35, 58)))
    ImageDraw.Draw(image).regular_polygon(circle, SHAPES[shape], int(random.integers(-12, 12)), fill=colour)
    return image


def attribute_lines(names):
    rows = [[name, *(str(int(word in name.split())) for word in WORDS)] for name in names]
    return [",".join(row) for row in [["label", *WORDS], *rows]]


def write_task(folder):
    random = np.random.default_rng(0)
    for part, names, count in (("seen", SEEN, 8), ("test", CLASSES, 3)):
        for name, number in product(names, range(count)):
            path = folder / part / name.title().replace(" ", "_") / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            draw(name, random).save(path)
    (folder / "labels.txt").write_text("\n".join(CLASSES))
    (folder / "attributes.csv").write_text("\n".join(attribute_lines(CLASSES)))
    vectors = random.standard_normal((len(WORDS), 30))
    (folder / "glove.txt").write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, vectors, strict=True))
    )
    return folder
