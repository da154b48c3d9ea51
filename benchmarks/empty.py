"""Empty scenes, banners and blank frames, from names alone, and what rejecting them costs on full ones.

The rules were chosen on the training folders and on generated pictures. `--split train` gives the figures
that are safe to tune by.
"""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import common
from zsl_edge import Classifier, Encoder

BANNERS = ["ELK MEADOW", "BEAR CREEK", "FOX HOLLOW", "TURKEY RIDGE", "COYOTE PASS"]
BANNER_ROWS = 12  # of a trap's frame, at the top and at the bottom, which have the camera's text

Line = list[str]


def percent(flags: Sequence[bool]) -> str:
    return f"{100 * np.mean(flags):.1f} of {len(flags):,}" if len(flags) else ""


def presence(name: str, rows: Sequence, is_present: Sequence[bool], truth: Sequence[str] = ()) -> Line:
    pairs = list(zip(rows, is_present, strict=True))
    right = [row.top[0].label == label for row, label, there in zip(rows, truth, is_present) if there]  # noqa: B905
    return [
        name,
        percent([row.status == "ok" for row, there in pairs if there]),
        percent([row.status == "unknown" for row, there in pairs if not there]),
        percent(right),
    ]


def with_banner(path: str, text: str, has_bar: bool) -> Image.Image:
    with Image.open(path) as frame:
        image = frame.crop((0, BANNER_ROWS, frame.width, frame.height - BANNER_ROWS)).resize((640, 480))
    pen = ImageDraw.Draw(image)
    if has_bar:
        pen.rectangle([0, 446, 640, 480], "black")
    pen.text((8, 450), f"{text}  12C 05/17/2024", "white", font_size=22)
    return image


def traps(encoder: Encoder, data: Path, split: str) -> Iterator[Line]:
    photos = common.class_folders(data / "traps" / split)
    is_present = [label != "empty" for label in photos.truth]
    species = Classifier(classes=data / "traps/labels.txt", encoder=encoder)
    yield presence("camera traps", list(species.classify(photos.paths)), is_present, photos.truth)
    broad = Classifier(["animal", "person", "vehicle"], encoder=encoder)
    yield presence("the same as animal, person, vehicle", list(broad.classify(photos.paths)), is_present)
    stamped = map(with_banner, photos.paths, cycle(BANNERS), cycle([True, False]))
    yield presence(
        "the same under a misleading banner", list(species.classify(stamped)), is_present, photos.truth
    )


def clips(encoder: Encoder, data: Path) -> Iterator[Line]:
    with (data / "video/presence.csv").open(encoding="utf-8") as file:
        spans = list(csv.DictReader(file))
    for name, label in dict.fromkeys((span["path"], span["label"]) for span in spans):
        seconds = [(int(s["first_second"]), int(s["last_second"])) for s in spans if s["path"] == name]
        rows = list(Classifier([label], encoder=encoder).classify(data / "video" / name))
        is_present = [any(first <= round(row.time) <= last for first, last in seconds) for row in rows]
        yield presence(f"{name}: {label}", rows, is_present)


def nothing_to_see(encoder: Encoder, data: Path) -> Iterator[Line]:
    random = np.random.default_rng(0)
    frames = [
        random.normal(shade, noise, (240, 320, 3)).clip(0, 255).astype(np.uint8)
        for shade, noise in product([0, 10, 60, 128, 200, 255], [0, 2, 10, 40])
    ]
    rows = list(Classifier(["cat", "dog", "zebra", "person"], encoder=encoder).classify(frames))
    yield presence("blank frames", rows, [False] * len(rows))
    folder = data / "inputs/banner"
    rows = list(Classifier(classes=folder / "labels.txt", encoder=encoder).classify(folder))
    yield presence("inputs/banner", rows, [False] * len(rows))


def full_scenes(encoder: Encoder, data: Path, split: str) -> Iterator[Line]:
    def line(name: str, lists: Sequence[Sequence[str]], photos: common.Photos) -> Line:
        rows, truth = [], []
        for labels in lists:
            listed = [row for row, label in enumerate(photos.truth) if label in labels]
            rows += Classifier(labels, encoder=encoder).classify([photos.paths[row] for row in listed])
            truth += [photos.truth[row] for row in listed]
        return presence(name, rows, [True] * len(rows), truth)

    if split == "test":
        photos = common.imagenet(data)
        shuffled = np.random.default_rng(0).permutation(photos.truth)
        for size in (10, 100):
            yield line(f"ImageNet, {size} labels", shuffled.reshape(-1, size).tolist(), photos)
        yield line("ImageNet, 1,000 labels", [common.imagenet_labels(data)], photos)
    for name, folder, most in [
        ("EuroSAT", f"eurosat/{split}", None),
        ("CUB", "cub/test_unseen" if split == "test" else "cub/train", 10 if split == "test" else 3),
    ]:
        photos = common.class_folders(data / folder, most)
        yield line(name, [sorted(set(photos.truth))], photos)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--bundle", default="pretrained")
    options = parser.parse_args()
    with Encoder(bundle=options.bundle) as encoder:
        lines = chain(
            traps(encoder, options.data, options.split),
            clips(encoder, options.data) if options.split == "test" else [],
            nothing_to_see(encoder, options.data),
            full_scenes(encoder, options.data, options.split),
        )
        common.print_table(["Pictures", "% kept", "% of empty ones rejected", "% top-1"], lines)


if __name__ == "__main__":
    main()
