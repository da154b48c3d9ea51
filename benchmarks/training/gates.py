"""Every gate with every method on CUB with attributes, through exported bundles. It takes half an hour."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from zsl_edge.data.features import embed_photos
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.evaluation.evaluate import TestData, evaluate
from zsl_edge.evaluation.metrics import auroc
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import GATES, METHODS, NO_GATE, TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.gather import read_labels
from zsl_runtime.pipeline.decide import Policy


def with_head(bundle: Bundle, **changes: Any) -> Bundle:
    head = replace(bundle.manifest.head, **changes)
    return Bundle(bundle.folder, replace(bundle.manifest, head=head))


def routed(bundle: Bundle, routing: str) -> Bundle:
    """As `--routing` would train it, but for the temperature, which stays that of joint routing."""
    gate = replace(bundle.manifest.head.gate, routing=routing, weight=1)
    return with_head(bundle, gate=gate, seen_penalty=0)


def nearest_neighbour_auroc(cub: Path) -> float:
    known, seen, unseen = (
        embed_photos(Embedder(common.pretrained()).for_run(), find_labelled_photos([cub / part])).vectors
        for part in ("train", "test_seen", "test_unseen")
    )
    distances = 1 - (np.vstack([seen, unseen]) @ known.T).max(axis=1)
    return auroc(distances, np.arange(len(distances)) >= len(seen))


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    arguments = parser.parse_args()
    cub = arguments.data / "cub"
    labels, tables = read_labels(cub / "labels.txt"), {"attributes": cub / "attributes.csv"}
    options = TrainOptions([cub / "train"], tables, labels, [common.BIRD_PROMPT])
    both, seen_only = TestData([cub / "test_seen", cub / "test_unseen"]), TestData([cub / "test_seen"])

    def harmonic(bundle: Bundle) -> str:
        return f"{evaluate(Embedder(bundle), both, LabelRequest(), Policy()).summary()['harmonic']:.1f}"

    def unknown(bundle: Bundle) -> str:
        """With only the seen labels: the share of seen images kept, and of unseen ones rejected."""
        head = evaluate(Embedder(bundle), seen_only, LabelRequest(seen_only.classes), Policy()).head
        result = evaluate(Embedder(bundle), both, LabelRequest(), Policy())
        is_kept = head.score(result.data.vectors).fit >= 0.5
        of_seen = result.head.is_seen[result.outcomes.truth]
        return f"{100 * is_kept[of_seen].mean():.1f} / {100 - 100 * is_kept[~of_seen].mean():.1f}"

    def rows(scratch: Path) -> Any:
        for method in arguments.methods:
            for gate in (NO_GATE, *GATES):
                train(method, replace(options, gate=gate), scratch / "checkpoint")
                bundle = export_checkpoint(scratch / "checkpoint", scratch / "bundle", ExportChanges())
                result = evaluate(Embedder(bundle), both, LabelRequest(), Policy()).summary()
                if gate == NO_GATE:
                    figures = ["", harmonic(with_head(bundle, seen_penalty=0)), "", ""]
                else:
                    others = (harmonic(routed(bundle, routing)) for routing in ("weighted", "hard"))
                    figures = [f"{result['gate_auroc']:.3f}", "", *others]
                yield [method, gate, *figures, f"{result['harmonic']:.1f}", unknown(bundle)]

    print(f"Nearest-neighbour distance has AUROC {nearest_neighbour_auroc(cub):.3f}.\n")
    header = ["Method", "Gate", "AUROC", "H, no penalty", "H, weighted", "H, hard", "H", "kept / rejected"]
    with tempfile.TemporaryDirectory() as scratch:
        common.print_table(header, rows(Path(scratch)))


if __name__ == "__main__":
    main()
