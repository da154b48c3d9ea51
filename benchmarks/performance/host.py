"""What the host sustains from files to rows when the encoder costs nothing, and what a rerun reads.

It compares threads in one process with worker processes, and checks that their rows are equal. Linux only.
"""

import hashlib
import os
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil

from benchmarks import common
from benchmarks.performance import camera_files
from zsl_edge import Classifier
from zsl_edge.cli.output_file import output_file
from zsl_runtime.cache.vectors import IMAGES, store_path
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders import embedding, image
from zsl_runtime.encoders.in_workers import WORKERS_VARIABLE, workers_for

GPU_RATE = 3_660  # images/s of PyTorch in fp16 on an H200
LAUNCH_SECONDS = 0.002  # a guess at what any batch takes besides
SMALL_PHOTOS, CAMERA_PHOTOS, CAMERA_COPIES, ROUNDS = 20_000, 8, 40, 3
CACHES = ("off", "cold", "warm")


class FreeEncoder:
    """Copies a batch once, as TensorRT's runner does, and waits as a GPU would, so that batches fill."""

    batch_size = 64

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors, self._pinned = vectors, cycle(np.ones((2, self.batch_size, 224, 224, 3), np.uint8))

    def run(self, batch: Sequence[np.ndarray]) -> np.ndarray:
        next(self._pinned)[: len(batch)] = batch
        time.sleep(LAUNCH_SECONDS + len(batch) / GPU_RATE)
        return self._vectors[[image[100, 100, 0] % len(self._vectors) for image in batch]]  # a mix-up shows


def counters() -> np.ndarray:
    """Seconds of this process's CPU time, of its workers' too and on the clock, and its bytes read."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    workers = (
        ended.ru_utime + ended.ru_stime + sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children())
    )
    own, read = time.process_time(), psutil.Process().io_counters().read_chars
    return np.array([own, own + workers, time.perf_counter(), read])


def measure(labels: list[str], folder: Path, cache: str, digests: set[bytes]) -> np.ndarray:
    """The `counters`, for each image."""
    if cache == "cold":
        store_path(IMAGES).unlink(missing_ok=True)
    classifier, output = Classifier(labels, cache=cache != "off"), folder.with_suffix(".jsonl")
    before = counters()
    with output_file(output) as write:
        count = len(list(map(write, classifier.classify(folder))))
    each = (counters() - before) / count
    digests.add(hashlib.sha256(output.read_bytes()).digest())
    assert len(digests) == 1 and classifier.cached == (count if cache == "warm" else 0)
    return each


def copies(paths: list[str], count: int, folder: Path) -> Path:
    """Each ends in other bytes, so that none is another's hit."""
    folder.mkdir()
    for number, path in enumerate(islice(cycle(paths), count)):
        (folder / f"{number}.jpg").write_bytes(Path(path).read_bytes() + b"%d" % number)
    return folder


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("scratch", type=Path, help="on a local disk. It keeps the 12-megapixel photos")
    parser.add_argument("--labels", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--only", help="the one set of photos whose name starts so")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(exist_ok=True)
    small, labels = common.imagenet(arguments.data).paths, common.imagenet_labels(arguments.data)
    light, heavy = camera_files.write(arguments.scratch, small[:CAMERA_PHOTOS])
    sets = {
        "CUB": (common.class_folders(arguments.data / "cub/test_unseen").paths, SMALL_PHOTOS),
        "ImageNet": (small, SMALL_PHOTOS // 2),
        "12 MP, light": (light, CAMERA_PHOTOS * CAMERA_COPIES),
        "12 MP, heavy": (heavy, CAMERA_PHOTOS * CAMERA_COPIES),
    }
    bundle = common.pretrained()
    backend, on_cpu = (
        FreeEncoder(common.image_vectors(bundle, small[:16])),
        image.ImageEncoder(bundle).checked,
    )
    on_gpu = replace(on_cpu, backend=backend, gpu=SimpleNamespace(name="no cost"))

    def rows(scratch: Path) -> Iterator[list[str]]:
        for name, (paths, count) in sets.items():
            if not name.startswith(arguments.only or ""):
                continue
            folder = copies(paths, count, scratch / "photos")
            size = np.mean([path.stat().st_size for path in folder.iterdir()])
            ways, digests = list(product(("threads", "workers"), CACHES)), set[bytes]()

            def one(way: str, cache: str, folder: Path = folder, digests: set[bytes] = digests) -> np.ndarray:
                os.environ[WORKERS_VARIABLE] = (
                    "0" if way == "threads" else ""
                )  # empty: as a GPU's run decides
                return measure(labels[: arguments.labels], folder, cache, digests)

            rounds = [[one(*way) for way in ways] for _ in range(arguments.rounds)]
            for way, (*seconds, read) in zip(ways, np.median(rounds, axis=0), strict=True):
                times = (f"{1e3 * own:.3f}" for own in seconds)
                yield [f"{name}, {size / 1e3:,.0f} kB", *way, *times, f"{read / size:.2%}"]
            shutil.rmtree(folder)

    with (
        tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch,
        mock.patch.object(image, "choose_backend", lambda *_, **__: on_gpu),
        mock.patch.object(embedding, "workers_for", lambda recipe, _: workers_for(recipe, on_gpu=True)),
    ):
        for shared in ("bundles", "text"):  # only the images' cache is its own
            (link := Path(scratch, "zsl-edge", shared)).parent.mkdir(exist_ok=True)
            link.symlink_to(store_path(IMAGES).parents[1] / shared)
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch).absolute())
        header = ["Photos", "way", "cache", "main process, ms", "all processes, ms"]
        header += [f"by the clock on {allowed_cores()} cores, ms", "bytes read by the main process"]
        common.print_table(header, rows(Path(scratch)))


if __name__ == "__main__":
    main()
