"""`--sequences` on bursts from a camera trap (Tabak et al. 2019), against judging each photo alone.

The constants were chosen on --split train. --speed times both on that split, and on a card that is made of
its visits so that 70% of the sequences are empty.
"""

import csv
import random
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import arguments, print_table
from zsl_edge import Classifier
from zsl_runtime.media.capture_time import exif_of

EMPTY, SHOTS, DRAWS = "empty", 4, 5
CARD_SEQUENCES, EMPTY_SHARE = 50, 0.7

Visit = dict[Path, str]  # each photo's label


def read_visits(data: Path, split: str) -> list[Visit]:
    visits: dict[str, Visit] = defaultdict(dict)
    with (data / "visits/truth.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["path"].startswith(split):
                visits[row["visit"]][data / "visits" / row["path"]] = row["label"]
    return list(visits.values())


def commonest(labels: list[str | None]) -> str | None:
    counts = Counter(label for label in labels if label and label != EMPTY)
    return counts.most_common(1)[0][0] if counts else None


def figures(classifier: Classifier, visits: list[Visit], sequences: bool) -> list[float]:
    """In percent. A visit's label is the commonest among its photos."""
    truth = {path: label for visit in visits for path, label in visit.items()}
    given = {Path(row.source): row.label for row in classifier.classify(list(truth), sequences=sequences)}
    animals = [path for path in truth if truth[path] != EMPTY]
    species = [(commonest(list(one.values())), commonest([given[path] for path in one])) for one in visits]
    shares = (
        [given[path] == truth[path] for path in animals],
        [given[path] not in (None, truth[path]) for path in animals],
        [true == found for true, found in species if true],
        [given[path] is None for path in truth if truth[path] == EMPTY],
    )
    return [100 * np.mean(hits) for hits in shares]


def draw_examples(data: Path, seed: int) -> dict[str, list[Path]]:
    """From the earlier half. It lacks some of the species, which go by their names."""
    photos = defaultdict(list)
    for path, label in (item for visit in read_visits(data, "train") for item in visit.items()):
        photos[label].append(path)
    del photos[EMPTY]
    return {label: random.Random(seed).sample(own, min(SHOTS, len(own))) for label, own in photos.items()}


def write_empty_card(visits: list[Visit], folder: Path) -> Path:
    """The few empty visits come several times, so each photo gets noise of its own."""
    empty, others = ([one for one in visits if bool(commonest(list(one.values()))) == has] for has in (0, 1))
    count, chance = round(EMPTY_SHARE * CARD_SEQUENCES), random.Random(0)
    chosen = [*chance.choices(empty, k=count), *chance.sample(others, CARD_SEQUENCES - count)]
    chance.shuffle(chosen)
    noise = np.random.default_rng(0)
    for hour, visit in enumerate(chosen):
        for second, path in enumerate(visit):
            pixels = np.asarray(Image.open(path))
            noisy = Image.fromarray((pixels + noise.normal(0, 1, pixels.shape)).clip(0, 255).astype(np.uint8))
            taken = datetime(2024, 5, 7) + timedelta(hours=hour, seconds=second)
            noisy.save(folder / f"{hour:02}{second:02}.jpg", exif=exif_of(taken.isoformat()), quality=90)
    return folder


def speed(classifier: Classifier, card: Path) -> list[str]:
    """As shares of what plain `classify` takes."""
    costs = []
    for sequences in (False, True):
        spared, wall, cpu = classifier.reused, time.perf_counter(), time.process_time()
        seen = len(list(classifier.classify(card, sequences=sequences))) - classifier.reused + spared
        costs.append(np.array([seen, time.process_time() - cpu, time.perf_counter() - wall]))
    return [f"{share:.2f}" for share in costs[1] / costs[0]]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--encoder")
    parser.add_argument("--examples", action="store_true", help=f"{SHOTS} a species, drawn {DRAWS} times")
    parser.add_argument("--only-sequences", action="store_true")
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    visits = read_visits(given.data, given.split)
    options = {"classes": given.data / "traps/labels.txt", "encoder": given.encoder}
    if given.speed:
        classifier = Classifier(**options, cache=False)
        with tempfile.TemporaryDirectory() as folder:
            cards = {given.split: given.data / "visits" / given.split}
            cards["70% empty"] = write_empty_card(visits, Path(folder))
            rows = ([name, *speed(classifier, card)] for name, card in cards.items())
            print_table(["card", "photos encoded", "CPU time", "time"], rows)
        return
    draws = [draw_examples(given.data, seed) for seed in range(DRAWS)] if given.examples else [None]

    def measured(sequences: bool) -> list[object]:
        each = [figures(Classifier(**options, examples=one), visits, sequences) for one in draws]
        return [sequences, *(f"{mean:.1f}" for mean in np.mean(each, axis=0))]

    header = ["sequences", "animal photos right", "wrong", "visits right", "empty photos without a label"]
    print_table(header, map(measured, [True] if given.only_sequences else [False, True]))


if __name__ == "__main__":
    main()
