"""LDF with and without its zoom net, on a small backbone: small CUB birds pasted onto EuroSAT tiles."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks import common
from zsl_edge.training.checkpoint import ZOOM_WEIGHTS
from zsl_edge.training.zoom.network import load_zoomed, on_grid
from zsl_export.model_files import ModelFiles
from zsl_runtime.bundle import Bundle
from zsl_runtime.media.decode import decode

ENCODER = "microsoft/resnet-18"
SIDE, BIRD_SIDE = 256, 72
MARGIN = 16  # what the encoder's centre crop removes
# Every fifth class of each split, and the most images a class.
PARTS = {"train": 20, "test_seen": 10, "test_unseen": 20}


def plant(data: Path, scratch: Path) -> dict[str, np.ndarray]:
    """Writes the three splits. Returns each bird's centre, from 0 to 1 in what the encoder sees."""
    random, tiles, centres = np.random.default_rng(0), common.class_folders(data / "eurosat/train").paths, {}
    for part, most in PARTS.items():
        for folder in sorted((data / "cub" / part).iterdir())[::5]:
            (scratch / part / folder.name).mkdir(parents=True)
            for bird in sorted(folder.iterdir())[:most]:
                scene = Image.open(random.choice(tiles)).convert("RGB").resize((SIDE, SIDE))
                corner = random.integers(MARGIN, SIDE - MARGIN - BIRD_SIDE, 2)
                scene.paste(Image.open(bird).resize((BIRD_SIDE, BIRD_SIDE)), tuple(corner.tolist()))
                scene.save(path := scratch / part / folder.name / bird.name, quality=95)
                centres[str(path)] = (corner + BIRD_SIDE / 2 - MARGIN) / (SIDE - 2 * MARGIN)
    return centres


@torch.no_grad()
def print_aim(scratch: Path, centres: dict[str, np.ndarray]) -> None:
    paths = common.class_folders(scratch / "test_unseen").paths
    encoder = load_zoomed(ModelFiles(ENCODER), scratch / "checkpoint" / ZOOM_WEIGHTS)
    recipe = Bundle.open(scratch / "bundle").manifest.image
    images = (torch.tensor(decode(path, recipe))[None] for path in paths)
    squares = np.vstack([encoder.zoom(on_grid(encoder.backbone.pooled_and_maps(own)[1])) for own in images])
    gaps = np.abs(squares[:, :2] - [centres[path] for path in paths]).max(axis=1)
    print(
        f"\nOn unseen classes the square holds the bird's centre in {np.mean(gaps < squares[:, 2] / 2):.1%} "
        f"of images, and covers {np.mean(squares[:, 2] ** 2):.0%} of the image."
    )


def main() -> None:
    data, rows = common.arguments(__doc__).parse_args().data, []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        centres = plant(data, scratch)
        options = ["--model=ldf", "--encoder", ENCODER, "--attributes", data / "cub/attributes.csv"]
        for name, zoom in (("`ldf`", []), ("`ldf --zoom`", ["--zoom"])):
            seconds = common.train_and_export(
                scratch / "bundle", "--data", scratch / "train", *options, *zoom
            )
            result = common.evaluate(scratch / "bundle", scratch / "test_seen", scratch / "test_unseen")
            figures = (f"{result[key]:.1f}" for key in ("zsl", "unseen", "seen", "harmonic"))
            rows.append([name, *figures, f"{seconds:.0f} s"])
        common.print_table(["Method", "ZSL", "U", "S", "H", "training"], rows)
        print_aim(scratch, centres)


if __name__ == "__main__":
    main()
