"""Top-1 among COCO's 80 names on the boxes that come with its photos (Lin et al. 2014), by their size.

The crop was chosen on every second photo, and --crops compares the candidates there. The rest are the test.
"""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import arguments, print_table
from zsl_edge import Classifier
from zsl_runtime.media.detections.detection import CropRule, Detection

SIZES = {
    "all": (0, np.inf),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, np.inf),
}  # COCO's
CROPS = [
    *(CropRule(margin, False, 1) for margin in (0, 0.15, 0.4)),
    *(CropRule(margin, True, 1) for margin in (0, 0.15)),
    *(CropRule(0, True, pixels) for pixels in (32, 48, 64, 96)),
]


def top_1(classifier: Classifier, table: Path, photos: list[Path]) -> list[str]:
    """A row's region is the name that its box has in the table."""
    rows = [row for row in classifier.classify(photos, boxes=table) if row.box]
    pixels = {str(photo): np.prod(Image.open(photo).size) for photo in photos}
    areas = np.array([row.box[2] * row.box[3] * pixels[row.source] for row in rows])
    hits = np.array([row.label == row.region for row in rows])
    groups = (hits[(least <= areas) & (areas < most)] for least, most in SIZES.values())
    return [f"{100 * group.mean():.1f} of {len(group)}" for group in groups]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--crops", action="store_true", help="compare crops on the other half")
    given = parser.parse_args()
    coco = given.data / "coco"
    classifier = Classifier(classes=coco / "labels.txt", bundle="pretrained", closed_set=True)
    with (coco / "boxes.csv").open(encoding="utf-8") as file:
        photos = sorted({coco / row["path"] for row in csv.DictReader(file)})

    def measured(crop: CropRule) -> list[object]:
        Detection.CROP = crop
        return [*crop, *top_1(classifier, coco / "boxes.csv", photos[::2] if given.crops else photos[1::2])]

    print_table([*CropRule._fields, *SIZES], map(measured, CROPS if given.crops else [Detection.CROP]))


if __name__ == "__main__":
    main()
