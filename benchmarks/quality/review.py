"""Three rounds of correcting the 20 rows that the report shows first, against 60 random corrections.

Each seed runs on another three quarters of a set. Accuracy is of that run's uncorrected rows, and of the
quarter that it did not see. An empty frame is right if it is unknown.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import common
from zsl_edge.review.order import doubt_of, review_order, sketch_of
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import NONE_LABEL, Label, parse_labels
from zsl_runtime.pipeline.decide import Decider, Policy
from zsl_runtime.pipeline.rows import Row

ROUNDS, EACH_ROUND = 3, 20

Order = Callable[[np.ndarray, list, np.ndarray], np.ndarray]
ORDERS: dict[str, Order] = {
    "least sure first": lambda doubts, _, is_example: np.lexsort((-doubts, is_example)),
    "the report's": review_order,
}


class DataSet:
    def __init__(self, root: Path, split: str) -> None:
        photos, listed = common.class_folders(root / split), root / "labels.txt"
        self.bundle = common.pretrained()
        self.vectors = common.cached_vectors(self.bundle, photos.paths)
        self.truth = np.array([NONE_LABEL if name == "empty" else name for name in photos.truth])
        names = listed.read_text("utf-8").splitlines() if listed.exists() else sorted(set(photos.truth))
        self.labels = parse_labels(names)
        head = load_head(self.bundle, LabelRequest(self.labels))
        embedder = Embedder(self.bundle).for_run(head.ignores_banners)
        vectors = np.stack(embedder.embed_all(photos.paths))
        self.by_names = common.decided(Decider(head, Policy()), vectors), vectors

    def classify(self, corrected: np.ndarray) -> list[Row]:
        names, targets = np.unique(self.truth[corrected], return_inverse=True)
        examples = Features([Label(str(name)) for name in names], self.vectors[corrected], targets)
        head = load_head(self.bundle, LabelRequest(self.labels, examples=examples))
        return common.decided(Decider(head, Policy()), self.vectors)

    def corrections(self, run: np.ndarray, order: Order) -> np.ndarray:
        is_example = np.zeros(len(run), bool)
        for _ in range(ROUNDS):
            rows, vectors = (
                (self.classify(run[is_example]), self.vectors) if is_example.any() else self.by_names
            )
            doubts = np.array([doubt_of(rows[index]) for index in run])
            is_example[order(doubts, list(map(sketch_of, vectors[run])), is_example)[:EACH_ROUND]] = True
        return run[is_example]

    def accuracies(self, seed: int) -> list[list[float]]:
        """For random corrections, and then for each order."""
        shuffled = np.random.default_rng(seed).permutation(len(self.truth))
        run, unseen = np.split(shuffled, [3 * len(shuffled) // 4])
        results = []
        for corrected in (run[: ROUNDS * EACH_ROUND], *(self.corrections(run, by) for by in ORDERS.values())):
            hits = self.truth == [row.label or NONE_LABEL for row in self.classify(corrected)]
            results.append([hits[np.setdiff1d(run, corrected)].mean(), hits[unseen].mean()])
        return results


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=20)
    options, lines = parser.parse_args(), []
    for name in ("eurosat", "traps"):
        data = DataSet(options.data / name, options.split)
        results = np.array([data.accuracies(seed) for seed in range(options.seeds)])
        for index, order in enumerate(["random", *ORDERS]):
            ours, random = results[:, index].T, results[:, 0].T
            cells = [
                f"{100 * one.mean():.1f} ({common.paired_change(one, other)})"
                for one, other in zip(ours, random, strict=True)
            ]
            lines.append([name, order, *cells, f"{(ours[0] > random[0]).sum()} of {options.seeds}"])
    common.print_table(["Set", "Order", "Uncorrected rows, %", "Other pictures, %", "Seeds won"], lines)


if __name__ == "__main__":
    main()
