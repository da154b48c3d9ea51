"""5-way episodes on CUB's unseen classes: the few-shot networks, and the pretrained bundle."""

import csv
import tempfile
from pathlib import Path

from benchmarks import common

PROTOCOLS = [(5, 1), (5, 5)]


def write_nameless(folder: Path, table: Path) -> Path:
    """The same photos, with a code for each class."""
    photos = common.class_folders(folder.resolve())
    codes = {name: f"sku_{number:04}" for number, name in enumerate(sorted(set(photos.truth)))}
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(zip(photos.paths, map(codes.get, photos.truth), strict=True))
    return table


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--episodes", default=600, help="for each figure")
    arguments = parser.parse_args()
    train, test = arguments.data / "cub/train", arguments.data / "cub/test_unseen"
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        for method in ("relation", "siamese"):
            common.train_and_export(bundle, "--model", method, "--data", train, "--ways", 20, "--shots", 5)
            rows.append([f"`{method}`", *common.episode_figures(bundle, test, PROTOCOLS, arguments.episodes)])
        nameless = write_nameless(test, Path(scratch, "nameless.csv"))
        for name, data in (("classes named by codes", nameless), ("with the species' names", test)):
            figures = common.episode_figures(Path("pretrained"), data, PROTOCOLS, arguments.episodes)
            rows.append([f"pretrained, {name}", *figures])
    common.print_table(
        ["Bundle", *(f"{ways}-way {shots}-shot" for ways, shots in PROTOCOLS), "unknown"], rows
    )


if __name__ == "__main__":
    main()
