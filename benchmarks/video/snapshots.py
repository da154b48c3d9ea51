"""What snapshots cost a 1080p RTSP camera that keeps going black, and a full folder's first save.

A row's delay runs from the arrival of its event's first frame, so it includes the wait for a second one.
"""

import tempfile
import time
from datetime import datetime

import numpy as np
from PIL import Image

from benchmarks import common
from benchmarks.video.video_live import LABELS, camera
from zsl_edge import Classifier, Snapshots
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.snapshot_folder import to_jpeg

FPS, FILES = 4, 5000


def watch(classifier: Classifier, url: str, seconds: float, folder: str | None) -> list[object]:
    ages, delays, pictures = [], [], 0

    def age(captured: str) -> float:
        return 1000 * (time.time() - datetime.fromisoformat(captured).timestamp())

    for row in classifier.classify(
        url,
        fps=FPS,
        events=True,
        duration=seconds,
        snapshots=folder,
        on_vector=lambda origin, _: ages.append(age(origin.captured)),
    ):
        if row.opens_live_event:
            delays.append(age(row.captured))
            pictures += row.snapshot is not None
    figures = [f"{np.median(some):.0f} / {max(some):.0f}" for some in (ages, delays)]
    return [len(ages), classifier.cameras[url].dropped, f"{pictures} of {len(delays)}", *figures]


def first_save_seconds(folder: str) -> float:
    jpeg, filled = to_jpeg(Image.new("RGB", (8, 8)), is_crop=False), Snapshots(folder)
    row = Row(source="door", status="ok", label="filler")
    for number in range(FILES):
        filled.save(row, f"{number}.jpg", jpeg)
    started = time.perf_counter()
    Snapshots(folder).save(row, "last.jpg", jpeg)
    return time.perf_counter() - started


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--port", type=int, default=8556)
    options, classifier = parser.parse_args(), Classifier(LABELS, bundle="pretrained", closed_set=True)
    with camera(options.data, options.port) as (url, _), tempfile.TemporaryDirectory() as folder:
        rows = [[bool(where), *watch(classifier, url, options.seconds, where)] for where in (None, folder)]
    header = "snapshots", "frames", "dropped", "pictures", "frame's age, ms", "opening row's delay, ms"
    common.print_table(header, rows)
    with tempfile.TemporaryDirectory() as folder:
        print(
            f"Times are median / most. A first save among {FILES:,} takes {first_save_seconds(folder):.2f} s."
        )


if __name__ == "__main__":
    main()
