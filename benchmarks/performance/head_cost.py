"""What gates and pair heads add to an image, as a share of decoding and encoding it in the same run."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import common
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.methods import method_named
from zsl_edge.training.options import GATES, TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import GATE_ARRAYS, SEEN_CLASSES
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.heads.gate import Gate, detector
from zsl_runtime.heads.loop import fit_loop
from zsl_runtime.heads.trained import TrainedScorer
from zsl_runtime.labels.gather import read_labels
from zsl_runtime.media.decode import decode

TIMED_IMAGES = 60


def cost(encoder: ImageEncoder, paths: list[str], work: Callable[[np.ndarray], object]) -> str:
    """Each call follows the encoder, and so starts with cold caches, as it does in a real run."""
    seconds = []
    for path in paths:
        started = time.perf_counter()
        features = encoder.encode(decode(path, encoder.recipe))
        encoded = time.perf_counter()
        work(features[None])
        seconds.append((encoded - started, time.perf_counter() - encoded))
    encoding, working = np.median(seconds, axis=0)
    return f"{1000 * working:.2f} ms, {working / encoding:.1%}"


def with_ten_times_the_images(gate: Gate, bundle: Bundle) -> Gate:
    """Only LoOP keeps anything for each image. Its points are repeated, with noise."""
    if bundle.manifest.head.gate.detector == "loop":
        points = np.repeat(bundle.arrays(GATE_ARRAYS)["points"], 10, axis=0)
        points += 0.3 * np.random.default_rng(0).standard_normal(points.shape, np.float32)
        gate._score = detector("loop", fit_loop(points, 20))
    return gate


def main() -> None:
    cub = common.arguments(__doc__).parse_args().data / "cub"
    paths, encoder = (
        common.class_folders(cub / "test_seen").paths[:TIMED_IMAGES],
        ImageEncoder(common.pretrained()),
    )
    options = TrainOptions(
        [cub / "train"], {"attributes": cub / "attributes.csv"}, read_labels(cub / "labels.txt")
    )
    gate_rows, pair_rows = [], []
    with tempfile.TemporaryDirectory() as scratch:

        def trained(method: str, gate: str | None) -> Bundle:
            train(method, replace(options, gate=gate), Path(scratch, "checkpoint"))
            return export_checkpoint(Path(scratch, "checkpoint"), Path(scratch, "bundle"), ExportChanges())

        for name in GATES:
            bundle = trained("sae", name)
            gates = [Gate(bundle, bundle.manifest.head.gate, only_seen_labels=False) for _ in range(2)]
            with_ten_times_the_images(gates[1], bundle)
            gate_rows.append(
                [name, *(cost(encoder, paths, lambda x, gate=gate: gate.log_odds(x, x)) for gate in gates)]
            )
        for name in ("relation", "tcn"):
            method_named(name).stops = (1,)  # the cost does not depend on the weights
            bundle = trained(name, None)
            seen = bundle.arrays(SEEN_CLASSES)["vectors"]
            unseen = [np.resize(seen, (labels - len(seen), seen.shape[1])) for labels in (200, 2000)]
            scorers = [
                TrainedScorer(bundle, bundle.manifest.head, seen, np.arange(len(seen)), new) for new in unseen
            ]
            pair_rows.append(
                [name, *(cost(encoder, paths, lambda x, head=head: head.score(x, 0)) for head in scorers)]
            )
    common.print_table(["Gate", "7,057 images", "70,570 images"], gate_rows)
    print()
    common.print_table(["Pair head", "200 labels", "2,000 labels"], pair_rows)


if __name__ == "__main__":
    main()
