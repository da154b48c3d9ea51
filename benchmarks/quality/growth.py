"""What a baked bundle gains from four photos of a new class, and how many of its other answers it keeps."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import arguments, class_folders, imagenet, pretrained, print_table, zsl_edge
from zsl_edge import Classifier

NEW, SHOTS, TRIALS = "sku_0412", 4, 5


def write_table(path: Path, folders: dict[str, Path]) -> Path:
    """Of examples, spread over each label's folder."""
    lines = ["path,label"]
    for label, folder in folders.items():
        photos = sorted(folder.resolve().iterdir())
        lines += [f"{photo},{label}" for photo in photos[:: max(len(photos) // SHOTS, 1)][:SHOTS]]
    path.write_text("\n".join(lines))
    return path


def answers(bundle: Path, photos: list) -> np.ndarray:
    return np.array([row.label or "" for row in Classifier(bundle=bundle, preload=False).classify(photos)])


def trials(scratch: Path, labels: list[str], taught: dict[str, Path], photos, truth, new) -> list[str]:
    """`new` has the folders of examples and of test photos of each class to add, one at a time."""
    old, grown, table = scratch / "old", scratch / "grown", scratch / "examples.csv"
    options = [f"--label={label}" for label in labels]
    options += ["--examples", write_table(table, taught)] if taught else []
    zsl_edge("export", "--bundle", pretrained().folder, *options, "--output", old)
    before, found, after = answers(old, photos), [], []
    for examples, tests in new:
        zsl_edge(
            "export", "--bundle", old, "--examples", write_table(table, {NEW: examples}), "--output", grown
        )
        found.append(np.mean(answers(grown, sorted(tests.iterdir())[:20]) == NEW))
        after.append(answers(grown, photos))
    after = np.array(after)
    shares = found, after == before, after == NEW, before == truth, after == truth
    return [str(len(photos)), *(f"{100 * np.mean(share):.1f}" for share in shares)]


def settings(data: Path):
    def others(root: Path, labels: list[str], most: int | None = None):
        found = class_folders(root, most)
        return zip(
            *(pair for pair in zip(found.paths, found.truth, strict=True) if pair[1] in labels), strict=True
        )

    birds = sorted(folder.name for folder in (data / "cub/train").iterdir())
    new = [(data / "cub/train" / name, data / "cub/test_seen" / name) for name in birds[3::30][:TRIALS]]
    things = imagenet(data)
    paths, truth = things.paths[75::4], things.truth[75::4]  # those after its birds
    yield f"{len(truth)} ImageNet names", "a bird", (truth, {}, paths, truth, new)

    known = birds[::7][:20]
    new = [pair for pair in new if pair[0].name not in known]
    paths, truth = others(data / "cub/test_seen", known, 10)
    yield "20 birds' names", "a bird", (known, {}, paths, truth, new)
    taught = {name: data / "cub/train" / name for name in known}
    yield "20 birds with 4 examples each", "a bird", (known, taught, paths, truth, new)

    folders = [folder for folder in (data / "traps/train").iterdir() if folder.name != "empty"]
    animals = [folder.name for folder in sorted(folders, key=lambda one: (-len(list(one.iterdir())), one))]
    animals = [name for name in animals if (data / "traps/test" / name).exists()]
    added, known = animals[1:6:2], [*animals[0:6:2], *animals[6:]]
    paths, truth = others(data / "traps/test", [*known, "empty"])
    truth = ["" if name == "empty" else name for name in truth]
    new = [(data / "traps/train" / name, data / "traps/test" / name) for name in added]
    yield f"{len(known)} names at a camera trap", "an animal", (known, {}, paths, truth, new)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    header = ["Bundle", "Gains", "Other photos", "New class found", "Kept", "Taken", "Right before", "After"]
    with tempfile.TemporaryDirectory() as scratch:
        rows = ([old, new, *trials(Path(scratch), *setting)] for old, new, setting in settings(data))
        print_table(header, rows)


if __name__ == "__main__":
    main()
