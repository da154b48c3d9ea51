"""zsl-edge on a GPU, beside PyTorch in fp16 on the same card. It runs offline, on random weights.

The image tower has the default encoder's architecture, so the rates are those of the real model.

small, large: files to rows, for JPEGs of 500 x 375 and of 12 megapixels.
single: the cosine to fp32, the wait for one image, and the memory of the whole command.
serve: the rate over HTTP. searches: from how many names FAISS is quicker on the card.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import torch

from benchmarks import common
from benchmarks.performance import camera_files, gpu_peers
from zsl_edge import Classifier, Encoder
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends import flat_index
from zsl_runtime.backends.nvidia.gpus import find_gpus
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.pipeline.writers import jsonl_writer

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from random_siglip import write_photos, write_random_siglip

LABELS = [f"thing {number}" for number in range(10)]
DISTINCT_PHOTOS, DISTINCT_LARGE, ROUNDS, CLIENTS = 512, 8, 3, 64
FLOP_AN_IMAGE = 35e9
PARTS = ("small", "large", "single", "serve", "searches")


@contextmanager
def unless_it_fails(name: str) -> Iterator[None]:
    """Time on a card is short, so what one library lacks does not end the run."""
    try:
        yield
    except Exception as error:
        print(f"Skipped {name}: {type(error).__name__}: {error}"[:400], flush=True)


def seconds_of(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


class Bench:
    def __init__(self, scratch: Path, images: int, on_cpu: bool) -> None:
        self.scratch, self.images = scratch, images
        self.torch_device, self.dtype = ("cpu", torch.float32) if on_cpu else ("cuda", torch.float16)
        self.devices = ["cpu"] if on_cpu else ["tensorrt", "cuda"]
        self.photos = list(map(str, write_photos(scratch / "photos", min(DISTINCT_PHOTOS, images))))
        self.model = write_random_siglip(scratch / "encoder", depth=1 if on_cpu else 12)
        options = ExportOptions(str(self.model), target=Target.TENSORRT)
        self.bundle = export_untrained(scratch / "bundle", options).folder

    @cached_property
    def encoders(self) -> dict[str, Encoder]:
        encoders = {}
        for device in self.devices:
            with unless_it_fails(device):
                encoders[device] = Encoder(self.bundle, device=device, cache=False)
        return encoders

    @cached_property
    def towers(self) -> tuple[gpu_peers.Tower, ...]:
        tower = partial(gpu_peers.Tower, self.model, self.torch_device, self.dtype)
        return tower(), tower(compiled=self.torch_device == "cuda")

    def small(self) -> None:
        self._race("JPEGs of 500 x 375", list(islice(cycle(self.photos), self.images)), 256)

    def large(self) -> None:
        light, _ = camera_files.write(self.scratch, self.photos[:DISTINCT_LARGE])
        self._race("JPEGs of 12 megapixels", list(islice(cycle(light), self.images // 16)), 16)

    def _race(self, title: str, paths: list[str], size: int) -> None:
        (plain, compiled), loader = (
            self.towers,
            partial(gpu_peers.from_loader, paths, device=self.torch_device),
        )
        peers = {
            f"usual PyTorch, batches of {size // 4}": (plain, partial(loader, size // 4)),
            f"usual PyTorch, batches of {size}": (plain, partial(loader, size)),
            "compiled, reduced decoding": (compiled, partial(loader, size, reduces=True)),
            "compiled, decoding on the card": (compiled, partial(gpu_peers.decoded_on_the_card, paths, size)),
        }
        runs: dict[str, Callable[[], object]] = {}
        for name, (tower, batches) in peers.items():
            with unless_it_fails(name):
                (run := tower.to_rows(batches(), paths, LABELS))()  # which warms it up
                runs[name] = run
        ours = {device: Classifier(LABELS, encoder=encoder) for device, encoder in self.encoders.items()}
        for device, classifier in ours.items():
            runs[device] = lambda own=classifier: sum(map(jsonl_writer(io.StringIO()), own.classify(paths)))
        rounds = [[seconds_of(run) for run in runs.values()] for _ in range(ROUNDS)]
        rates = dict(zip(runs, len(paths) / np.median(rounds, axis=0), strict=True))
        usual = max((rate for name, rate in rates.items() if name.startswith("usual")), default=np.nan)
        print(f"\n{len(paths):,} {title}, {allowed_cores()} cores, the median of {ROUNDS} rounds.\n")
        common.print_table(
            ["Run", "images/s", "against the usual", "of the arithmetic limit", "limited by"],
            (
                [
                    name,
                    f"{rate:,.1f}",
                    f"{rate / usual:.2f}x",
                    f"{rate * FLOP_AN_IMAGE / self.flops:.0%}",
                    ours[name].bottleneck if name in ours else "",
                ]
                for name, rate in rates.items()
            ),
        )

    @cached_property
    def flops(self) -> float:
        """Of one large product."""
        side = 8192 if self.torch_device == "cuda" else 512
        square = torch.randn(side, side, dtype=self.dtype, device=self.torch_device)
        return 2 * side**3 / min(seconds_of(lambda: (square @ square)[0, 0].item()) for _ in range(20))

    def single(self) -> None:
        paths, rows = self.photos[:64], []
        exact = gpu_peers.Tower(self.model, self.torch_device, torch.float32)
        (pixels,) = gpu_peers.from_loader(paths, len(paths), self.torch_device)()
        for device, encoder in self.encoders.items():
            vectors = np.stack([one.vector for one in encoder.embed_images(paths)])
            cosine = np.sum(vectors * exact.vectors(pixels).cpu().numpy(), axis=1).min()
            classifier = Classifier(LABELS, encoder=encoder)
            waits = [seconds_of(partial(list, classifier.classify(path))) for path in paths]
            rows.append([device, f"{cosine:.4f}", f"{1e3 * np.median(waits):.1f}", *self._peaks(device)])
        header = ["Device", "least cosine to fp32", "one image, ms", "host MB, with workers", "GPU MB"]
        common.print_table(header, rows)

    def _peaks(self, device: str) -> list[str]:
        def gpu_bytes() -> int:
            return -torch.cuda.mem_get_info()[0] if self.torch_device == "cuda" else 0

        folders = [str(self.scratch / "photos")] * max(1, self.images // len(self.photos))
        command = [
            sys.executable,
            "-m",
            "zsl_edge",
            "classify",
            *folders,
            "--no-cache",
            *self._options(device),
        ]
        before, peaks = gpu_bytes(), np.zeros(2)
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    host = sum(one.memory_full_info().pss for one in (process, *process.children()))
                    peaks = np.maximum(peaks, [host, gpu_bytes() - before])
                time.sleep(0.05)
        return [f"{peak / 1e6:,.0f}" for peak in peaks]

    def _options(self, device: str) -> list[str]:
        return [f"--bundle={self.bundle}", f"--device={device}", *(f"--label={name}" for name in LABELS)]

    def serve(self) -> None:
        from benchmarks.performance import serve

        bodies = [serve.form([], {"photo.jpg": Path(path).read_bytes()}) for path in self.photos] * 4
        for device in self.encoders:
            with serve.serving(self._options(device)) as server, ThreadPoolExecutor(CLIENTS) as clients:
                started, replies = time.perf_counter(), list(clients.map(server.post, bodies))
                rate = sum(reply.status == 200 for reply in replies) / (time.perf_counter() - started)
            print(f"serve on {device}: {rate:,.0f} images/s for {CLIENTS} clients of one image each.")

    def searches(self) -> None:
        random, rows = np.random.default_rng(0), []
        for count in (500, 1_000, 2_000, 5_000, 20_000, 100_000):
            names, images = (random.standard_normal((rows, 768), np.float32) for rows in (count, 64))
            with mock.patch.object(flat_index, "FEWEST_NUMBERS_FOR_A_GPU", 0):
                scorers = [MatchScorer(names, 0, gpu) for gpu in (None, *find_gpus()[:1])]
            runs = (partial(scorer.scores, images[:size]) for size in (1, 64) for scorer in scorers)
            rows.append([f"{count:,}", *(f"{1e3 * min(map(seconds_of, [run] * 5)):.2f}" for run in runs)])
        places = ["CPU", "GPU"][: len(scorers)]
        common.print_table(["Names", *(f"{size} on {on}, ms" for size in (1, 64) for on in places)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--images", type=int, default=32_768)
    parser.add_argument("--cpu", action="store_true", help="try the script itself, on a machine with no GPU")
    arguments = parser.parse_args()
    if not (find_gpus() or arguments.cpu):
        sys.exit("Skipped: no NVIDIA GPU is visible.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        bench = Bench(Path(folder), arguments.images, arguments.cpu)
        for part in arguments.parts or PARTS:
            with unless_it_fails(part):
                getattr(bench, part)()


if __name__ == "__main__":
    main()
