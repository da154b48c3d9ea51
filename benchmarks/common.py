"""What the benchmarks share: data sets (see docs/design/performance.md), embeddings and tables."""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from zsl_export.cached_encoders import cached_bundle
from zsl_export.options import ExportOptions
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.encoders.part import Part
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.media.decode import decode
from zsl_runtime.pipeline.decide import Decider
from zsl_runtime.pipeline.rows import Row

BIRD_PROMPT = "a photo of a {}, a type of bird"


@dataclass(frozen=True)
class Photos:
    paths: list[str]
    truth: list[str]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds imagenet/ and the other sets")
    return parser


def imagenet(data: Path) -> Photos:
    with (data / "imagenet/truth.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return Photos([str(data / "imagenet" / row["path"]) for row in rows], [row["label"] for row in rows])


def imagenet_labels(data: Path) -> list[str]:
    return (data / "imagenet/labels.txt").read_text("utf-8").splitlines()


def class_folders(root: Path, most_a_class: int | None = None) -> Photos:
    paths = [path for folder in sorted(root.iterdir()) for path in sorted(folder.iterdir())[:most_a_class]]
    return Photos([str(path) for path in paths], [path.parent.name for path in paths])


def pretrained(fast: bool = False) -> Bundle:
    return cached_bundle(ExportOptions(fast=fast))


def image_vectors(bundle: Bundle, paths: Sequence[str]) -> Floats:
    encoder = ImageEncoder(bundle)
    return np.stack(list(map_in_order(lambda path: encoder.encode(decode(path, encoder.recipe)), paths)))


def cached_vectors(bundle: Bundle, paths: Sequence[str]) -> Floats:
    return np.stack(Embedder(bundle).embed_all(paths))


def decided(decider: Decider, vectors: Floats) -> list[Row]:
    return list(decider.rows_of_images([Part(Origin(None), vector) for vector in vectors]))


def text_vectors(bundle: Bundle, names: Sequence[str]) -> Floats:
    return name_vectors(bundle, parse_labels(names))


def zsl_edge(*arguments: object) -> tuple[str, float]:
    """What the command printed, and its seconds."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "zsl_edge", *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    return done.stdout.decode(), time.perf_counter() - started


def train_and_export(bundle: Path, *options: object) -> float:
    """The seconds of training. The checkpoint goes beside `bundle`."""
    checkpoint = bundle.with_name("checkpoint")
    seconds = zsl_edge("train", *options, "--output", checkpoint)[1]
    zsl_edge("export", "--checkpoint", checkpoint, "--output", bundle)
    return seconds


def evaluate(bundle: Path, *options: object) -> dict[str, Any]:
    return dict(json.loads(zsl_edge("evaluate", *options, "--bundle", bundle, "--json")[0]))


def episode_figures(
    bundle: Path, data: Path, protocols: Iterable[tuple[int, int]], episodes: int
) -> list[str]:
    """The accuracy for each count of ways and shots, and then the range of their unknown shares."""
    results = [
        evaluate(bundle, data, "--ways", ways, "--shots", shots, "--episodes", episodes)
        for ways, shots in protocols
    ]
    unknown = [result["unknown"] for result in results]
    figures = [f"{result['accuracy']:.2f} ± {result['interval']:.2f}" for result in results]
    return [*figures, f"{min(unknown):.1f} to {max(unknown):.1f}"]


def paired_change(hits: np.ndarray, baseline: np.ndarray) -> str:
    """In points, with the half-width of its 95% interval. Both are of the same images."""
    changes = 100 * (hits.astype(float) - baseline)
    return f"{changes.mean():+.1f} ± {1.96 * changes.std(ddof=1) / len(changes) ** 0.5:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
