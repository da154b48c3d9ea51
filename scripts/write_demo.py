"""Writes a label file and a few of the freely licensed photos that scikit-image ships."""

import sys
from pathlib import Path

from PIL import Image
from skimage import data

# NASA and SpaceX (public domain); Stefan van der Walt, Rachel Michetti and CC0Textures (CC0).
PHOTOS = ("astronaut", "rocket", "chelsea", "coffee", "brick")
LABELS = ("astronaut", "rocket", "cat", "dog", "cup of coffee")  # none for the bricks


def main(folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in PHOTOS:
        Image.fromarray(getattr(data, name)()).save(folder / "images" / f"{name}.jpg", quality=92)
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
