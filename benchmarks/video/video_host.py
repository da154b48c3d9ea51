"""What a core sustains from a moving 1080p file to rows when the encoder costs nothing, with no cache.

Rates are by CPU time. To measure another checkout, put it on PYTHONPATH.
"""

import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from benchmarks import common
from benchmarks.performance.host import GPU_RATE, FreeEncoder
from benchmarks.video import footage
from zsl_edge import Classifier
from zsl_edge.cli.output_file import output_file
from zsl_runtime.encoders import image

SECONDS, ROUNDS = 6, 3


def rows_a_second(classifier: Classifier, clip: Path, fps: float) -> float:
    started = time.process_time()
    with output_file(clip.with_suffix(".jsonl")) as write:
        count = len(list(map(write, classifier.classify(clip, fps=fps))))
    return count / (time.process_time() - started)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("scratch", type=Path, help="it keeps the clip")
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    if not (clip := options.scratch / "moving.mp4").exists():
        footage.write_1080p(options.data, clip, SECONDS, next(iter(footage.ENCODINGS.values())))
    bundle, photos = common.pretrained(), common.imagenet(options.data).paths[:2]
    backend, gpu = FreeEncoder(common.image_vectors(bundle, photos)), SimpleNamespace(name="no cost")
    free = replace(image.ImageEncoder(bundle).checked, backend=backend, gpu=gpu)
    with mock.patch.object(image, "choose_backend", lambda *_, **__: free):
        classifier, table = Classifier(common.imagenet_labels(options.data)[:10], cache=False), []
        for fps in (0, 5, 1):
            rate = np.median([rows_a_second(classifier, clip, fps) for _ in range(ROUNDS)])
            table.append([fps, f"{rate:.0f}", f"{GPU_RATE / rate:.0f}"])
    common.print_table(["--fps", "rows/s a core", f"cores for {GPU_RATE:,} images/s"], table)


if __name__ == "__main__":
    main()
