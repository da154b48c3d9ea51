"""The zero-shot methods on CUB, through the command line and the exported bundles."""

import tempfile
import time
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import common
from zsl_edge.evaluation.metrics import Outcomes
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.gather import read_labels
from zsl_runtime.media.decode import decode
from zsl_runtime.pipeline.decide import Decider, Policy

METHODS = ["devise", "sae", "cmt", "ldf", "tcn", "relation", "fused"]
TIMED_IMAGES = 500
KEYS = ("zsl", "unseen", "seen", "harmonic", "ausuc", "unknown")
# ZSL, U, S, H on ResNet-101: frozen, but tuned for ZeroDiff. docs/design/methods.md has the sources.
PUBLISHED = {
    "DeViSE": (52.0, 23.8, 53.0, 32.8),
    "SAE": (33.3, 7.8, 54.0, 13.6),
    "CMT": (34.6, 7.2, 49.8, 12.6),
    "TCN": (59.5, 52.6, 52.0, 52.3),
    "Relation Network": (55.6, 38.1, 61.4, 47.0),
    "ZeroDiff": (87.5, 80.0, 83.2, 81.6),
}


def names_only(cub: Path) -> dict[str, float]:
    """An untrained bundle has no seen labels, so the split is applied here."""
    bundle, labels = common.pretrained(), read_labels(cub / "labels.txt")
    head, names = (
        load_head(bundle, LabelRequest(labels, [common.BIRD_PROMPT])),
        [label.name for label in labels],
    )
    tests = [common.class_folders(cub / part) for part in ("test_seen", "test_unseen")]
    vectors = Embedder(bundle).embed_all(tests[0].paths + tests[1].paths)
    truth = np.array([names.index(name) for name in tests[0].truth + tests[1].truth])
    scores = head.score(np.stack(vectors))
    logits, fits = scores.logits, scores.fit
    outcomes = Outcomes.of(logits, truth, np.isin(names, tests[0].truth))
    return asdict(outcomes.metrics()) | {"unknown": 100 * np.mean(np.array(fits) < 0.5)}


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
        common.decided(decider, vector[None])
        shares.append((time.perf_counter() - encoded) / (encoded - started))
    return float(np.median(shares))


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    arguments = parser.parse_args()
    cub = arguments.data / "cub"
    paths = common.class_folders(cub / "train").paths
    labels = ("--classes", cub / "labels.txt")
    baseline = names_only(cub)
    rows = [["names only, untrained", *(f"{baseline[key]:.1f}" for key in KEYS), "", ""]]
    Embedder(common.pretrained()).embed_all(paths)
    started = time.perf_counter()
    common.image_vectors(common.pretrained(), paths[:TIMED_IMAGES])
    embedding_seconds = (time.perf_counter() - started) * len(paths) / TIMED_IMAGES

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        for method, with_attributes in product(arguments.methods, (False, True)):
            options = ["--model", method, "--data", cub / "train", "--prompt", common.BIRD_PROMPT, *labels]
            options += ["--attributes", cub / "attributes.csv"] if with_attributes else []
            seconds = common.train_and_export(bundle, *options)
            result = common.evaluate(bundle, cub / "test_seen", cub / "test_unseen", *labels)
            inputs = " and ".join(Bundle.open(bundle).manifest.head.inputs)
            costs = [f"{seconds:.0f} s", f"{head_share(bundle, cub, paths[:60]):.1%}"]
            rows.append([f"`{method}`, {inputs}", *(f"{result[key]:.1f}" for key in KEYS), *costs])
    rows += [
        [f"{name}, published (not like for like)", *figures, *[""] * 4] for name, figures in PUBLISHED.items()
    ]
    common.print_table(["Method", "ZSL", "U", "S", "H", "AUSUC", "unknown", "training", "head"], rows)
    print(f"\nEmbedding all training images takes {embedding_seconds:.0f} s, going by {TIMED_IMAGES}.")


if __name__ == "__main__":
    main()
