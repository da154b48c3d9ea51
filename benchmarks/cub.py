"""The zero-shot methods on CUB, through the command line and the exported bundles.

It starts with an empty embedding cache, so that embedding and training times can be compared.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

import common
from zsl_edge.evaluation.metrics import Outcomes
from zsl_runtime.bundle import Bundle
from zsl_runtime.cache import cache_folder
from zsl_runtime.decide import Decider, Policy
from zsl_runtime.decode import decode
from zsl_runtime.embedding import embed_files
from zsl_runtime.head import LabelRequest, load_head
from zsl_runtime.image_encoder import ImageEncoder
from zsl_runtime.labels import read_labels
from zsl_runtime.progress import SILENT

PROMPT = "a photo of a {}, a type of bird"
RUNS = [("devise", False), ("devise", True), ("sae", False), ("sae", True), ("fused", False), ("fused", True)]
KEYS = ("zsl", "unseen", "seen", "harmonic", "ausuc", "unknown")
# ZSL, U, S, H on ResNet-101: frozen for DeViSE and SAE (Xian et al. 2018), tuned for ZeroDiff (ICLR 2025).
PUBLISHED = {
    "DeViSE": (52.0, 23.8, 53.0, 32.8),
    "SAE": (33.3, 7.8, 54.0, 13.6),
    "ZeroDiff": (87.5, 80.0, 83.2, 81.6),
}


def zsl_edge(*arguments: object) -> tuple[str, float]:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "zsl_edge", *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    return done.stdout.decode(), time.perf_counter() - started


def names_only(cub: Path) -> dict[str, float]:
    """An untrained bundle has no seen labels, so the split is applied here."""
    bundle, labels = common.pretrained(), read_labels(cub / "labels.txt")
    head, names = load_head(bundle, LabelRequest(labels, [PROMPT])), [label.name for label in labels]
    tests = [common.class_folders(cub / part) for part in ("test_seen", "test_unseen")]
    vectors = embed_files(bundle, tests[0].paths + tests[1].paths, SILENT)
    truth = np.array([names.index(name) for name in tests[0].truth + tests[1].truth])
    outcomes = Outcomes.of(
        np.stack([head.logits(vector) for vector in vectors]), truth, np.isin(names, tests[0].truth)
    )
    return asdict(outcomes.metrics()) | {
        "unknown": 100 * np.mean([head.fit(vector) < 0.5 for vector in vectors])
    }


def head_share(folder: Path, cub: Path, paths: list[str]) -> float:
    """The time for head, fit and decision, over that for decoding and encoding, image by image."""
    bundle = Bundle.open(folder)
    encoder = ImageEncoder(bundle)
    decider = Decider(load_head(bundle, LabelRequest(read_labels(cub / "labels.txt"))), Policy())
    shares = []
    for path in paths:
        started = time.perf_counter()
        vector = encoder.encode(decode(path, encoder.recipe))
        encoded = time.perf_counter()
        decider.row(path, vector)
        shares.append((time.perf_counter() - encoded) / (encoded - started))
    return float(np.median(shares))


def main() -> None:
    cub = common.arguments(__doc__).parse_args().data / "cub"
    paths = common.class_folders(cub / "train").paths
    common.pretrained()
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, bundle, cache = (Path(scratch, name) for name in ("checkpoint", "bundle", "zsl-edge"))
        cache.mkdir()
        (cache / "bundles").symlink_to(cache_folder() / "bundles")
        os.environ["XDG_CACHE_HOME"] = scratch

        baseline = names_only(cub)
        rows = [["names only, untrained", *(f"{baseline[key]:.1f}" for key in KEYS), "", ""]]
        started = time.perf_counter()
        embed_files(common.pretrained(), paths, SILENT)
        embedding_seconds = time.perf_counter() - started

        for method, with_attributes in RUNS:
            table = ["--attributes", cub / "attributes.csv"] if with_attributes else []
            _, seconds = zsl_edge(
                "train",
                "--model",
                method,
                "--data",
                cub / "train",
                "--prompt",
                PROMPT,
                *table,
                "--output",
                checkpoint,
            )
            zsl_edge("export", "--checkpoint", checkpoint, "--output", bundle)
            tests = (cub / "test_seen", cub / "test_unseen")
            result = json.loads(
                zsl_edge("evaluate", *tests, "--classes", cub / "labels.txt", "--bundle", bundle, "--json")[0]
            )
            inputs = " and ".join(Bundle.open(bundle).manifest.head.inputs)
            costs = [
                f"{seconds:.0f} s, {seconds / embedding_seconds:.1%}",
                f"{head_share(bundle, cub, paths[:60]):.1%}",
            ]
            rows.append([f"`{method}`, {inputs}", *(f"{result[key]:.1f}" for key in KEYS), *costs])
    rows += [
        [f"{name}, published (not like for like)", *figures, *[""] * 4] for name, figures in PUBLISHED.items()
    ]
    common.print_table(["Method", "ZSL", "U", "S", "H", "AUSUC", "unknown", "training", "head"], rows)
    print(f"\nEmbedding the {len(paths):,} training images took {embedding_seconds:.0f} s.")


if __name__ == "__main__":
    main()
