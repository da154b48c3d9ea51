"""The few-shot networks with conv4 on Omniglot, through the command line and the exported bundles."""

import os
import resource
import tempfile
import zipfile
from pathlib import Path

from benchmarks import common

PROTOCOLS = [(5, 1), (5, 5), (20, 1), (20, 5)]
TRAININGS = ["--model relation", "--model relation --ways 5 --shots 1 --episodes 36000", "--model siamese"]
PUBLISHED = ["Relation Network, published", "99.6 ± 0.2", "99.8 ± 0.1", "97.6 ± 0.2", "99.1 ± 0.1", "", ""]


def lay_out(archive: Path, folder: Path) -> None:
    """The archive has a folder for each alphabet, and a class is one character."""
    with zipfile.ZipFile(archive) as images:
        for name in images.namelist():
            if name.endswith(".png"):
                part, alphabet, character, file = name.split("/")[-4:]
                path = folder / part / f"{alphabet}_{character}" / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(images.read(name))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--trainings", nargs="+", default=TRAININGS, help="options of train, in quotes")
    parser.add_argument("--episodes", default=600, help="for each figure")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch  # these vectors are of no use afterwards
        lay_out(arguments.data / "omniglot.zip", folder)
        bundle, checkpoint = folder / "bundle", folder / "checkpoint"
        for training in arguments.trainings:
            started = children_cpu_seconds()
            data = ("--encoder", "conv4", "--data", folder / "images_background")
            common.zsl_edge("train", *training.split(), *data, "--output", checkpoint)
            minutes = (children_cpu_seconds() - started) / 60
            common.zsl_edge("export", "--checkpoint", checkpoint, "--output", bundle)
            figures = common.episode_figures(
                bundle, folder / "images_evaluation", PROTOCOLS, arguments.episodes
            )
            rows.append([f"`{training}`", *figures, f"{minutes:.0f} min"])
    header = ["Training", *(f"{ways}-way {shots}-shot" for ways, shots in PROTOCOLS), "unknown", "CPU time"]
    common.print_table(header, [*rows, PUBLISHED])


if __name__ == "__main__":
    main()
