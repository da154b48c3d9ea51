"""Files to rows on a GPU, beside PyTorch in fp16 on the same card. It runs offline, on random weights.

The image tower has the default encoder's architecture, so the rates are those of the real model.
"""

import argparse
import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

import common
from zsl_edge import Classifier, DeviceError
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends.nvidia.gpus import find_gpus
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.pipeline.writers import jsonl_writer

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from random_siglip import write_photos, write_random_siglip

LABELS = [f"thing {number}" for number in range(10)]
DISTINCT_PHOTOS, ROUNDS = 512, 3
PEER_BATCH_SIZES = (64, 256)


class Photos:
    """A data set for PyTorch's loader. Pixels stay uint8 until they are on the GPU."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.array(
            Image.open(self.paths[index]).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
        )


def pytorch(encoder: Path, paths: list[str], batch_size: int, device: str) -> Callable[[], None]:
    """With a decoding process for each core, kept between rounds, and pinned memory."""
    import torch
    from transformers import AutoModel

    dtype = torch.float16 if device == "cuda" else torch.float32
    tower = AutoModel.from_pretrained(encoder, dtype=dtype).vision_model.to(device).eval()
    names = torch.randn(len(LABELS), tower.config.hidden_size, device=device)
    loader = torch.utils.data.DataLoader(
        Photos(paths),
        batch_size,
        num_workers=allowed_cores(),
        pin_memory=device == "cuda",
        persistent_workers=True,
    )

    @torch.inference_mode()
    def run() -> None:
        best = []
        for batch in loader:
            pixels = batch.to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype) / 127.5 - 1
            vectors = torch.nn.functional.normalize(tower(pixel_values=pixels).pooler_output.float())
            best.append((vectors @ names.T).softmax(dim=1).max(dim=1))
        scores, labels = (torch.cat(own).tolist() for own in zip(*best, strict=True))
        rows = zip(paths, scores, labels, strict=True)
        io.StringIO().writelines(
            json.dumps({"source": path, "label": LABELS[label], "score": score})
            for path, score, label in rows
        )

    return run


def ours(classifier: Classifier, paths: list[str]) -> Callable[[], object]:
    return lambda: sum(map(jsonl_writer(io.StringIO()), classifier.classify(paths)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=8192)
    parser.add_argument("--cpu", action="store_true", help="try the script itself, on a machine with no GPU")
    arguments = parser.parse_args()
    if not (find_gpus() or arguments.cpu):
        sys.exit("Skipped: no NVIDIA GPU is visible.")
    with tempfile.TemporaryDirectory() as folder:
        scratch, runs, classifiers = Path(folder), {}, {}
        os.environ["XDG_CACHE_HOME"] = folder
        photos = write_photos(scratch / "photos", min(DISTINCT_PHOTOS, arguments.images))
        paths = list(islice(cycle(map(str, photos)), arguments.images))
        encoder = write_random_siglip(scratch / "encoder")
        bundle = export_untrained(scratch / "bundle", ExportOptions(str(encoder), target=Target.TENSORRT))

        if missing := [name for name in ("torch", "transformers") if not find_spec(name)]:
            print(f"Skipped PyTorch: {missing[0]} is not installed.")
        elif not (arguments.cpu or __import__("torch").cuda.is_available()):
            print("Skipped PyTorch: this build of it has no CUDA.")
        else:
            for size in PEER_BATCH_SIZES:
                runs[f"PyTorch, batches of {size}"] = pytorch(
                    encoder, paths, size, "cpu" if arguments.cpu else "cuda"
                )
        peers = list(runs)
        for name in peers:  # warms them up, and forks their workers before we start any thread
            runs[name]()
        for device in ["cpu"] if arguments.cpu else ["tensorrt", "cuda"]:
            try:
                classifiers[device] = Classifier(LABELS, bundle=bundle.folder, device=device, cache=False)
                runs[device] = ours(classifiers[device], paths)
                print(classifiers[device].description.split("), ", 1)[1])
            except DeviceError as error:
                print(f"Skipped {device}. {error}")

        seconds: dict[str, list[float]] = {name: [] for name in runs}
        for name, run in list(runs.items()) * ROUNDS:
            started = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - started)
    rates = {name: len(paths) / np.median(own) for name, own in seconds.items()}
    best_peer = max((rates[name] for name in peers), default=None)
    print(f"\n{len(paths):,} JPEGs of 500 x 375, {allowed_cores()} cores, the median of {ROUNDS} rounds.\n")
    common.print_table(
        ["Run", "images/s", "against the best PyTorch", "limited by"],
        (
            [
                name,
                f"{rate:,.1f}",
                f"{rate / best_peer:.2f}x" if best_peer else "",
                classifiers[name].bottleneck if name in classifiers else "",
            ]
            for name, rate in rates.items()
        ),
    )


if __name__ == "__main__":
    main()
