"""What --motion finds in a still 1080p scene with sensor noise, and what it costs.

small: an object whose longer side is 5% of the width walks into a photo of a place, stands, and leaves.
Then wind shakes a part of the scene, and a spot of sun comes and goes. Constants were chosen on
`--split tune`, which shares no place and no object with `--split test`.
events: the sample clips, against presence.csv.
cost: the CPU time with --motion, as a ratio to that without.
"""

import csv
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks import common
from benchmarks.video.still_scenes import CLIPS, Stream, stamped, write_clip
from zsl_edge import Classifier

STREAM, SHARE = Stream((1920, 1080), 1, 2, 1500), 0.05
LABELS = ["person", "cat", "dog", "bird", "horse", "zebra", "giraffe", "elephant", "bear", "car", "bus"]
LABELS += ["motorcycle"]
MOST_A_LABEL = 4
IN_IMAGENET = {
    "cat": "(tabby|tiger|Persian|Siamese) cat|Mau$",
    "dog": "Retriever",
    "bird": "finch|robin|jay|magpie|chickadee|junco|bulbul|bunting|eagle| owl$|goose",
    "bear": "(brown|polar|black) bear",
    "car": "convertible|sports car|minivan|jeep|taxi|station wagon|limousine",
    "bus": "bus$",
}
# ImageNet's classes and COCO's numbers, of photos that show none of the labels.
PLACES = {
    "tune": "cliff dwelling, dining table, greenhouse, tile roof, rapeseed, promontory, 89, 384, 595, 508",
    "test": "library, patio, hay, cliff, split-rail fence, viaduct, palace, 164, 138, 514, 208",
}
SECONDS = ["empty"] * 3 + ["walks"] * 4 + ["stands"] * 10 + ["empty"] * 3 + ["wind"] * 4


def places(data: Path, split: str) -> Iterator[Image.Image]:
    photos = common.imagenet(data)
    for name in PLACES[split].split(", "):
        path = (
            data / f"coco/images/{name:0>12}.jpg"
            if name.isdigit()
            else photos.paths[photos.truth.index(name)]
        )
        yield Image.open(path).convert("RGB").resize(STREAM.size, Image.Resampling.BICUBIC)


def objects(data: Path) -> Iterator[tuple[str, Image.Image]]:
    """The largest object of each COCO photo that has just one of the labels, and ImageNet photos' middles."""
    by_photo = defaultdict(list)
    with (data / "coco/boxes.csv").open() as file:
        for path, label, *box in csv.reader(file):
            if label in LABELS:
                by_photo[data / "coco" / path].append((label, *map(float, box)))
    photos = common.imagenet(data)
    for (label, pattern), (path, name) in product(
        IN_IMAGENET.items(), zip(photos.paths, photos.truth, strict=True)
    ):
        if re.search(pattern, name):
            by_photo[path].append((label, 0.1, 0.1, 0.8, 0.8))
    for path, boxes in by_photo.items():
        label, x, y, width, height = max(boxes, key=lambda box: box[3] * box[4])
        photo = Image.open(path).convert("RGB")
        cut = photo.crop(tuple(np.multiply((x, y, x + width, y + height), photo.size * 2)))
        if {box[0] for box in boxes} == {label} and min(cut.size) >= max(64, max(cut.size) / 2.5):
            yield label, cut


def subjects(data: Path, split: str) -> list[tuple[str, Image.Image]]:
    by_label = defaultdict(list)
    for label, cut in objects(data):
        by_label[label].append((label, cut))
    return [one for some in by_label.values() for one in some[split == "test" :: 2][:MOST_A_LABEL]]


def visit(place: Image.Image, subject: Image.Image, random: np.random.Generator) -> Iterator[Image.Image]:
    scale = SHARE * place.width / max(subject.size)
    subject = subject.resize([round(side * scale) for side in subject.size], Image.Resampling.LANCZOS)
    mask = Image.new("L", subject.size)
    ImageDraw.Draw(mask).rounded_rectangle((2, 2, mask.width - 3, mask.height - 3), min(mask.size) / 3, 255)
    spot, step = random.uniform((400, 350), (1400, 800)), random.uniform((-90, -20), (90, 20))
    bush = random.integers((0, 150), (1500, 650))
    for second, kind in enumerate(SECONDS):
        picture = place.copy()
        spot += step * (kind == "walks")
        if kind in ("walks", "stands"):
            picture.paste(subject, tuple(spot.astype(int)), mask.filter(ImageFilter.GaussianBlur(1.5)))
        elif kind == "wind":
            shaken = place.rotate(0, translate=tuple(random.integers(-14, 15, 2)))
            if second % 2:
                shaken = shaken.point(lambda level: level * 1.4)
            where = Image.new("L", place.size)
            ImageDraw.Draw(where).ellipse((*bush, *(bush + random.integers(100, 400, 2))), 255)
            picture.paste(shaken, mask=where.filter(ImageFilter.BoxBlur(12)))
        yield stamped(picture, second)


def clips(data: Path, scratch: Path, split: str) -> Iterator[tuple[str, Path]]:
    for number, ((label, subject), place) in enumerate(
        zip(subjects(data, split), cycle(places(data, split)))
    ):
        if not (path := scratch / f"{split}-{number}-{label}.mp4").exists():
            seed = [number, split == "test"]
            write_clip(path, list(visit(place, subject, np.random.default_rng(seed))), STREAM)
        yield label, path


def small(visits: Sequence[tuple[str, Path]], encoder: str | None) -> Iterator[list[str]]:
    classifier = Classifier(LABELS, bundle=None if encoder else "pretrained", encoder=encoder)
    for motion in (False, True):
        hits = defaultdict(list)
        for label, path in visits:
            for kind, row in zip(SECONDS, classifier.classify(path, motion=motion), strict=True):
                hits[kind].append(row.label == (label if kind in ("walks", "stands") else None))
        shares = (f"{np.mean(hits[kind]):.1%}" for kind in ("walks", "stands", "empty", "wind"))
        yield ["--motion" if motion else "the whole frame", *shares]


def events(data: Path) -> Iterator[list[object]]:
    present = defaultdict(list)
    with (data / "video/presence.csv").open() as file:
        for stay in csv.DictReader(file):
            present[stay["path"]].append(range(int(stay["first_second"]), int(stay["last_second"]) + 1))
    for (name, label), motion in product(CLIPS.items(), (False, True)):
        classifier = Classifier([label], bundle="pretrained")
        rows = list(classifier.classify(data / "video" / name, events=True, motion=motion))
        found = [range(int(row.time), int(row.end)) for row in rows if row.label]
        wrong = len(set(chain(*found)) ^ set(chain(*present[name]))) if present[name] else "-"
        yield [name, motion, len(present[name]) or "-", len(found), sum(map(len, found)), wrong]


def cost(paths: Sequence[Path]) -> float:
    classifier, seconds = Classifier(LABELS, bundle="pretrained", cache=False), Counter[bool]()
    for path, motion in product(paths, (False, True)):
        started = time.process_time()
        list(classifier.classify(path, motion=motion))
        seconds[motion] += time.process_time() - started
    return seconds[True] / seconds[False]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("scratch", type=Path, help="it keeps the clips that are made")
    parser.add_argument("--split", choices=PLACES, default="test")
    parser.add_argument("--parts", nargs="+", default=["small", "events", "cost"])
    parser.add_argument("--encoder")
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    visits = list(clips(options.data, options.scratch, options.split))
    if "small" in options.parts:
        header = [f"{len(visits)} visits", "right, walking", "right, standing", "quiet, empty", "quiet, wind"]
        common.print_table(header, small(visits, options.encoder))
    if "events" in options.parts:
        header = ["Clip", "--motion", "true events", "events", "their seconds", "wrong seconds"]
        common.print_table(header, events(options.data))
    if "cost" in options.parts:
        print(f"CPU time with --motion: {cost([path for _, path in visits[:4]]):.2f} times that without")


if __name__ == "__main__":
    main()
