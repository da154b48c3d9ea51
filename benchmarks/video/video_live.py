"""A 1080p, 30 fps RTSP camera on loopback at --fps 0: the age of each classified frame, and memory.

Age runs from a frame's arrival to its row, so it could not show a delay before arrival. As a check on that,
the picture goes black or comes back each second, and reaction runs from the sending of that frame to the
first row that shows it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.video import footage
from zsl_edge import Classifier
from zsl_runtime.encoders.image import ImageEncoder

LABELS = ["road", "black screen"]
CAMERA_SCRIPT = Path(__file__).parents[2] / "scripts/rtsp_camera.py"
PARTS = 5


@contextmanager
def camera(data: Path, port: int) -> Iterator[tuple[str, float]]:
    """Its address and start time. It runs in a process of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        clip = Path(scratch, "clip.mp4")
        footage.write_1080p(data, clip, 8, next(iter(footage.ENCODINGS.values())), blink=True)
        command = [sys.executable, CAMERA_SCRIPT, clip, f"--port={port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url, *_, started = process.stdout.readline().split()
                yield url, float(started)
            finally:
                process.terminate()


def inference_seconds() -> float:
    """The median of the image encoder alone, on one core with nothing else to do."""
    encoder, seconds = ImageEncoder(common.pretrained()), []
    for _ in range(50):
        started = time.perf_counter()
        encoder.encode(np.zeros((encoder.recipe.height, encoder.recipe.width, 3), np.uint8))
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds))


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--port", type=int, default=8554)
    options = parser.parse_args()
    inference = inference_seconds()
    classifier = Classifier(LABELS, bundle="pretrained", closed_set=True)

    samples, previous = [], None
    with camera(options.data, options.port) as (url, started):
        for row in classifier.classify(url, fps=0, reuse=False, duration=options.seconds):
            if row.error:
                sys.exit(f"{url}: {row.error}")
            now = time.time()
            age = now - datetime.fromisoformat(row.captured).timestamp()
            reaction = (
                (now - started - LABELS.index(row.label)) % 2 if previous not in (None, row.label) else np.nan
            )
            samples.append((row.time, age, reaction, resident_megabytes()))
            previous = row.label

    table = []
    for part in np.array_split(np.array(samples), PARTS):
        times, ages, reactions, megabytes = part.T
        table.append(
            [
                f"{times[0]:.0f} to {times[-1]:.0f}",
                "{:.2f} / {:.2f} / {:.2f}".format(*np.percentile(ages / inference, [50, 99, 100])),
                f"{np.nanmedian(reactions) * 1000:.0f}",
                f"{np.median(megabytes):.0f}",
            ]
        )
    header = ["Seconds", "age in inference times: median / 99% / most", "reaction, ms", "memory, MB"]
    common.print_table(header, table)
    tally, late = classifier.cameras[url], sum(age >= 3 * inference for _, age, _, _ in samples)
    print(
        f"\nOne inference: {inference * 1000:.0f} ms. {tally.classified:,} frames classified, "
        f"{tally.dropped:,} dropped; {late:,} were three inference times old or more."
    )


if __name__ == "__main__":
    main()
