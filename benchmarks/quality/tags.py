"""`--multi-label` on COCO by the size of the object, and its speed against the default's.

The table's last line chooses the threshold on three quarters of the photos, and scores the fourth.
"""

import csv
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import common
from zsl_edge import Classifier, Encoder
from zsl_edge.evaluation.tags import average_precision

# COCO's own bounds, in pixels. A label counts by its largest object in the photo.
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
PARTS = ["coco", "speed"]


def f1_of(tagged: np.ndarray, truth: np.ndarray) -> float:
    return 200 * np.sum(tagged & truth) / (tagged.sum() + truth.sum())


def mean_average_precision(fits: np.ndarray, truth: np.ndarray, counted: np.ndarray) -> float:
    columns = zip(fits.T, truth.T, counted.T, strict=True)
    return 100 * np.mean([average_precision(f[kept], t[kept]) for f, t, kept in columns if t[kept].any()])


def lies_on(box: tuple[float, ...], objects: list[list[float]]) -> bool:
    across, down = box[0] + box[2] / 2, box[1] + box[3] / 2
    return any(x <= across <= x + width and y <= down <= y + height for x, y, width, height in objects)


def coco(encoder: Encoder, folder: Path) -> Iterator[list[str]]:
    """A wrong tag has no size, so each size's F1 is of its recall and the precision of all tags."""
    classifier = Classifier(classes=folder / "labels.txt", encoder=encoder, multi_label=True, threshold=0)
    rows, objects = list(classifier.classify(folder / "images")), defaultdict(list)
    with (folder / "boxes.csv").open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            box = [float(line[name]) for name in ("x", "y", "width", "height")]
            objects[str(folder / line["path"]), line["label"]].append(box)
    fits, areas, on_object, at_centre = np.zeros((4, len(rows), len(classifier.labels)))
    for place, row in enumerate(rows):
        with Image.open(row.source) as image:
            pixels = image.width * image.height
        for tag in row.tags:
            cell, boxes = (place, classifier.labels.index(tag.label)), objects[row.source, tag.label]
            fits[cell], areas[cell] = tag.fit, max((pixels * w * h for _, _, w, h in boxes), default=0)
            on_object[cell], at_centre[cell] = (
                lies_on(box, boxes) for box in (tag.box or (0, 0, 1, 1), (0, 0, 1, 1))
            )
    truth, tagged = areas > 0, fits >= 0.5
    precision = truth[tagged].mean()
    for name, (least, most) in SIZES.items():
        sized = (areas > least) & (areas <= most)
        recall, found = tagged[sized].mean(), sized & tagged
        shares = (
            precision,
            recall,
            2 / (1 / precision + 1 / recall),
            on_object[found].mean(),
            at_centre[found].mean(),
        )
        mean = mean_average_precision(fits, truth, sized | ~truth)
        yield [name, sized.sum(), f"{mean:.1f}", *(f"{100 * share:.1f}" for share in shares)]
    held_out, folds = np.zeros_like(truth), np.arange(len(rows)) % 4
    for fold in (folds == number for number in range(4)):
        best = max(np.linspace(0.05, 0.95, 91), key=lambda at: f1_of(fits[~fold] >= at, truth[~fold]))
        held_out[fold] = fits[fold] >= best
    yield ["all, cross-validated", truth.sum(), "", "", "", f"{f1_of(held_out, truth):.1f}", "", ""]


def speed(folder: Path, rounds: int, fast: bool) -> Iterator[list[str]]:
    """Without the cache, and by turns, so that other load on the machine falls on both alike."""
    both = [
        Classifier(
            classes=folder / "labels.txt", bundle="pretrained", fast=fast, cache=False, multi_label=tags
        )
        for tags in (False, True)
    ]
    rates, costs = ([], []), ([], [])
    for side in [0, 1, 1, 0] * rounds:
        started, used = time.perf_counter(), time.process_time()
        count = sum(1 for _ in both[side].classify(folder / "images"))
        rates[side].append(count / (time.perf_counter() - started))
        costs[side].append(1000 * (time.process_time() - used) / count)
    for name, (plain, tags) in {"images/s": rates, "CPU ms an image": costs}.items():
        plain, tags = statistics.median(plain), statistics.median(tags)
        yield [name, f"{plain:.1f}", f"{tags:.1f}", f"{100 * tags / plain:.1f}"]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--rounds", type=int, default=3, help="each times both twice")
    options = parser.parse_args()
    parts, data = options.only or PARTS, options.data
    with Encoder("pretrained", fast=options.fast, preload=False, windows=True) as encoder:
        if "coco" in parts:
            header = [
                "Size",
                "Labels shown",
                "mAP",
                "Precision",
                "Recall",
                "F1",
                "% on the object",
                "% for the centre",
            ]
            common.print_table(header, coco(encoder, data / "coco"))
    if "speed" in parts:
        common.print_table(
            ["", "Default", "--multi-label", "%"], speed(data / "coco", options.rounds, options.fast)
        )


if __name__ == "__main__":
    main()
