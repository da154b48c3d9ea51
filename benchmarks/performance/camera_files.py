"""12-megapixel JPEGs: small photos enlarged, with enough grain to give them the size of a camera's files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import common
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.media.decode import decode, upright_copy

COUNT = 60
WIDTH, HEIGHT = 4032, 3024
# The grain's standard deviation, and how the file is saved. The time to decode goes with its bytes.
KINDS = {
    "light": (2.5, {"quality": 92}),
    "heavy": (5, {"quality": 95, "subsampling": "4:2:2", "restart_marker_rows": 1}),
}


def write(folder: Path, photos: Sequence[str]) -> list[list[str]]:
    """The paths of each kind. Files that are there already are kept."""
    grain = np.random.default_rng(0).standard_normal((HEIGHT, WIDTH, 1), np.float32)
    paths = [[str(folder / f"{kind}-{Path(photo).stem}.jpg") for photo in photos] for kind in KINDS]
    for own, (strength, options) in zip(paths, KINDS.values(), strict=True):
        for photo, path in zip(photos, own, strict=True):
            if not Path(path).exists():
                large = np.asarray(Image.open(photo).convert("RGB").resize((WIDTH, HEIGHT)))
                Image.fromarray((large + strength * grain).clip(0, 255).astype(np.uint8)).save(
                    path, **options
                )
    return paths


def cosines_to_full_decode(paths: Sequence[str]) -> np.ndarray:
    encoder = ImageEncoder(common.pretrained())

    def cosine(path: str) -> float:
        reduced, full = (
            encoder.encode(decode(own, encoder.recipe)) for own in (path, upright_copy(Image.open(path)))
        )
        return float(reduced @ full)

    return np.array(list(map_in_order(cosine, paths)))
