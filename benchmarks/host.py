"""What the host sustains from files to rows when the encoder costs nothing, and what a rerun reads.

Linux only. `taskset -c 0` leaves out what threads cost each other. To measure another checkout, put it on
PYTHONPATH.
"""

import ctypes
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numba
import numpy as np
from numba.extending import intrinsic

import camera_files
import common
from zsl_edge import Classifier
from zsl_edge.cli.output_file import output_file
from zsl_runtime.cache.vectors import IMAGES, store_path
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders import image

GPU_RATE = 3_660  # images/s of PyTorch in fp16 on an H200
LAUNCH_SECONDS = 0.002  # a guess at what any batch takes besides
CUB_PHOTOS, CAMERA_PHOTOS, CAMERA_COPIES, ROUNDS = 1_500, 8, 12, 3
CACHES = ("off", "cold", "warm")


class FreeEncoder:
    """Takes no CPU time, but as long over a batch as a GPU does, so that batches fill as they would there."""

    batch_size = 64

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = np.resize(vectors, (self.batch_size, vectors.shape[1]))

    def run(self, batch: np.ndarray) -> np.ndarray:
        time.sleep(LAUNCH_SECONDS + len(batch) / GPU_RATE)
        return self._vectors[: len(batch)].copy()


@contextmanager
def sampling_the_gil() -> Iterator[np.ndarray]:
    """Counts the ticks of CPU time at which the running thread did not hold Python's lock, and did."""
    counts, holds_gil = (
        np.zeros(2, np.int64),
        ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi)),
    )
    address = counts.ctypes.data
    as_pointer = intrinsic(
        lambda _, number: (
            numba.types.CPointer(numba.int64)(number),
            lambda context, builder, signature, values: builder.inttoptr(
                values[0], context.get_value_type(signature.return_type)
            ),
        )
    )

    @numba.cfunc("void(int32)")  # a handler in Python would run later, and always with the lock
    def count(_):
        as_pointer(address)[holds_gil()] += 1

    ctypes.CDLL(None).signal(signal.SIGPROF, count.ctypes)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        yield counts
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def measure(labels: list[str], folder: Path, cache: str, ticks: np.ndarray) -> np.ndarray:
    """For each image: seconds of CPU time, of holding the lock and on the clock, and bytes read."""
    if cache == "cold":
        store_path(IMAGES).unlink(missing_ok=True)
    classifier = Classifier(labels, cache=cache != "off")
    ticks[:], before = 0, (time.process_time(), time.perf_counter(), bytes_read())
    with output_file(folder.with_suffix(".jsonl")) as write:
        count = len(list(map(write, classifier.classify(folder))))
    cpu, clock, read = np.subtract((time.process_time(), time.perf_counter(), bytes_read()), before)
    assert classifier.cached == (count if cache == "warm" else 0)
    return np.array([cpu, cpu * ticks[1] / max(1, ticks.sum()), clock, read]) / count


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
    parser.add_argument("--only", help="the one set of photos whose name starts so")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(exist_ok=True)
    small, labels = common.imagenet(arguments.data).paths, common.imagenet_labels(arguments.data)
    light, heavy = camera_files.write(arguments.scratch, small[:CAMERA_PHOTOS])
    sets = {
        "CUB": (common.class_folders(arguments.data / "cub/test_unseen").paths, CUB_PHOTOS),
        "ImageNet": (small, 2 * len(small)),
        "12 MP, light": (light, CAMERA_PHOTOS * CAMERA_COPIES),
        "12 MP, heavy": (heavy, CAMERA_PHOTOS * CAMERA_COPIES),
    }
    bundle = common.pretrained()
    backend, on_cpu = (
        FreeEncoder(common.image_vectors(bundle, small[:16])),
        image.ImageEncoder(bundle).checked,
    )
    on_gpu = replace(on_cpu, backend=backend, gpu=SimpleNamespace(name="no cost"))

    def rows(scratch: Path, ticks: np.ndarray) -> Iterator[list[str]]:
        for name, (paths, count) in sets.items():
            if not name.startswith(arguments.only or ""):
                continue
            folder = copies(paths, count, scratch / "photos")
            size = np.mean([path.stat().st_size for path in folder.iterdir()])
            rounds = [
                [measure(labels[: arguments.labels], folder, cache, ticks) for cache in CACHES]
                for _ in range(ROUNDS)
            ]
            for cache, (cpu, held, clock, read) in zip(CACHES, np.median(rounds, axis=0), strict=True):
                rates = (f"{1 / seconds:,.0f}" for seconds in (cpu, clock))
                yield [
                    f"{name}, {size / 1e3:,.0f} kB",
                    cache,
                    *rates,
                    f"{1e6 * held:.0f}",
                    f"{read / size:.2%}",
                ]
            shutil.rmtree(folder)

    with (
        tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch,
        mock.patch.object(image, "choose_backend", lambda *_, **__: on_gpu),
        sampling_the_gil() as ticks,
    ):
        for shared in ("bundles", "text"):  # only the images' cache is its own
            (link := Path(scratch, "zsl-edge", shared)).parent.mkdir(exist_ok=True)
            link.symlink_to(store_path(IMAGES).parents[1] / shared)
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch).absolute())
        header = [
            "Photos",
            "cache",
            "images a CPU second",
            f"by the clock, on {allowed_cores()}",
            "GIL, µs",
            "bytes read",
        ]
        common.print_table(header, rows(Path(scratch), ticks))


if __name__ == "__main__":
    main()
