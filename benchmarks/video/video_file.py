"""A 1080p file to rows at one frame a second, beside OpenCV loops that feed the stock fp32 ONNX model.

Models are loaded and labels encoded before the clock starts.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import common
from benchmarks.performance import peers
from benchmarks.video import footage
from zsl_edge import Classifier

Contender = Callable[[Path], list[str]]  # a clip to the top label of each second

LABELS = ["car", "empty road", "person", "bicycle", "dog"]


def opencv_loop(peer: peers.Peer, grab: bool, vectors: np.ndarray) -> Contender:
    """With `grab`, the frames in between are decoded but not converted."""

    def batches(clip: Path) -> Iterator[np.ndarray]:
        capture, number = cv2.VideoCapture(str(clip)), 0
        while capture.grab():
            if number % footage.RATE == 0:
                small = cv2.resize(capture.retrieve()[1], (224, 224), interpolation=cv2.INTER_AREA)
                yield cv2.dnn.blobFromImage(small, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
            elif not grab:
                capture.retrieve()  # grab() and retrieve() make up read()
            number += 1
        capture.release()

    return lambda clip: [LABELS[(output @ vectors.T).argmax()] for output in peer(batches(clip))]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="the length of the clips")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    classifier = Classifier(LABELS, bundle="pretrained", cache=False)
    vectors = common.text_vectors(common.pretrained(), LABELS)
    threadpool_limits(1, "blas")  # NumPy's idle threads would take time from the peers

    table = []
    with tempfile.TemporaryDirectory() as scratch:
        stock, clip = Path(scratch, "stock.onnx"), Path(scratch, "clip.mp4")
        peers.export_stock_onnx(stock)
        in_loop, on_threads = (peers.onnx_runtime(stock, one_run_a_core) for one_run_a_core in (False, True))
        contenders: dict[str, Contender] = {
            "zsl-edge": lambda clip: [row.top[0].label for row in classifier.classify(clip)],
            "`read()` loop": opencv_loop(in_loop, False, vectors),
            "`read()` loop, model on threads": opencv_loop(on_threads, False, vectors),
            "`grab()` loop, model on threads": opencv_loop(on_threads, True, vectors),
        }
        for encoding, settings in footage.ENCODINGS.items():
            footage.write_1080p(options.data, clip, options.seconds, settings)
            if any(len(contender(clip)) != options.seconds for contender in contenders.values()):  # warms up
                raise RuntimeError("A reader did not classify one frame a second.")
            seconds = defaultdict(list)
            for name, contender in list(contenders.items()) * options.rounds:
                started = time.perf_counter()
                contender(clip)
                seconds[name].append(time.perf_counter() - started)
            table += [
                [
                    encoding,
                    name,
                    f"{options.seconds / np.median(times):.1f}",
                    f"{np.median(np.divide(times, seconds['zsl-edge'])):.2f}x",
                ]
                for name, times in seconds.items()
            ]
    common.print_table(["File", "Reader", "times real time", "zsl-edge is faster by"], table)


if __name__ == "__main__":
    main()
