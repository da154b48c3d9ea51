"""`--examples` and `--adapt` on EuroSAT, CIFAR-10 and CUB, through `zsl-edge classify`."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import common
from zsl_edge.evaluation.metrics import auroc, harmonic_mean
from zsl_runtime.encoders.embedding import Embedder

SEEDS, SHOTS = range(5), (1, 4, 16)
REGULARISATIONS = (1, 100, 10_000)

Rows = list[dict[str, Any]]


class DataSet:
    def __init__(self, name: str, train: Path, test: Path, *options: str) -> None:
        self.name, self.train, self.test, self._options = name, train, test, options
        self.classes = sorted(folder.name for folder in test.iterdir())
        self.by_names = self.classify(self.classes)

    def classify(self, labels: Sequence[str], *options: object, only: Sequence[Path] = ()) -> Rows:
        named = (f"--label={label}" for label in labels)
        printed = common.zsl_edge(
            "classify",
            *(only or [self.test]),
            *named,
            "--bundle=pretrained",
            "--closed-set",
            "--top-k=1",
            *self._options,
            *options,
        )[0]
        return [json.loads(line) for line in printed.splitlines()]

    def share(self, parts: int, seed: int) -> list[str]:
        return sorted(np.random.default_rng(seed).permutation(self.classes)[: len(self.classes) // parts])

    def draw(self, classes: Sequence[str], shots: int, seed: int) -> list[Path]:
        random = np.random.default_rng([seed, shots])
        owned = (sorted((self.train / name).iterdir()) for name in classes)
        return [own[index] for own in owned for index in random.permutation(len(own))[:shots]]

    def with_examples(self, labels: Sequence[str], examples: Sequence[Path]) -> Rows:
        with tempfile.TemporaryDirectory() as folder:
            for path in examples:
                Path(folder, path.parent.name).mkdir(exist_ok=True)
                Path(folder, path.parent.name, path.name).symlink_to(path.resolve())
            return self.classify(labels, "--examples", folder)


def truth_of(rows: Rows) -> np.ndarray:
    return np.array([Path(row["source"]).parent.name for row in rows])


def accuracy(rows: Rows, classes: Sequence[str] = (), labels: Sequence[str] = ()) -> float:
    """The mean over `classes`, or over all that occur. `labels` may stand in for those of the rows."""
    truth = truth_of(rows)
    right = truth == np.array(labels if len(labels) else [row["label"] for row in rows])
    return 100 * float(np.mean([right[truth == name].mean() for name in classes or set(truth)]))


def harmonic(rows: Rows, seen: Sequence[str]) -> float:
    return float(harmonic_mean(accuracy(rows, seen), accuracy(rows, list(set(truth_of(rows)) - set(seen)))))


def over_seeds(measure: Callable[[int], Sequence[float]]) -> np.ndarray:
    return np.mean([measure(seed) for seed in SEEDS], axis=0)


def vectors(paths: Sequence[object]) -> np.ndarray:
    return np.stack(Embedder(common.pretrained()).embed_all(list(map(str, paths))))


def accuracy_rows(data: DataSet) -> Iterator[list[object]]:
    tests = vectors([row["source"] for row in data.by_names])

    def measure(shots: int, seed: int) -> list[float]:
        examples, half = data.draw(data.classes, shots, seed), data.share(2, seed)
        training = vectors(examples), [path.parent.name for path in examples]
        peers = (LogisticRegression(C=c, max_iter=1000).fit(*training) for c in REGULARISATIONS)
        of_half = [path for path in examples if path.parent.name in half]
        return [
            accuracy(data.with_examples(data.classes, examples)),
            harmonic(data.by_names, half),
            harmonic(data.with_examples(data.classes, of_half), half),
            *(accuracy(data.by_names, labels=peer.predict(tests)) for peer in peers),
        ]

    for shots in SHOTS:
        ours, names_h, our_h, *peers = over_seeds(partial(measure, shots))
        figures = accuracy(data.by_names), peers[0], max(peers), ours, names_h, our_h
        yield [data.name, shots, *(f"{figure:.1f}" for figure in figures)]


def fit_row(data: DataSet) -> list[str]:
    def measure(seed: int) -> list[float]:
        half, figures = data.share(2, seed), []
        for rows in (data.classify(half), data.with_examples(half, data.draw(half, 16, seed))):
            fits, is_listed = np.array([row["fit"] for row in rows]), np.isin(truth_of(rows), half)
            figures += [
                np.mean(fits[is_listed] >= 0.5),
                np.mean(fits[~is_listed] < 0.5),
                auroc(fits, is_listed),
            ]
        return figures

    return [
        data.name,
        *("{:.1f} / {:.1f} ({:.1f})".format(*own) for own in 100 * over_seeds(measure).reshape(2, 3)),
    ]


def adapt_row(data: DataSet) -> list[str]:
    def measure(parts: int, seed: int) -> list[float]:
        present = data.share(parts, seed)
        adapted = data.classify(data.classes, "--adapt", only=[data.test / name for name in present])
        return [accuracy(data.by_names, present), accuracy(adapted)]

    pairs = measure(1, 0), *(over_seeds(partial(measure, parts)) for parts in (2, 5))
    return [data.name, *("{:.1f} to {:.1f}".format(*pair) for pair in pairs)]


def main() -> None:
    root = common.arguments(__doc__).parse_args().data
    sets = [
        DataSet("EuroSAT", root / "eurosat/train", root / "eurosat/test"),
        DataSet("CIFAR-10", root / "cifar10/train", root / "cifar10/test"),
        DataSet("CUB", root / "cub/train", root / "cub/test_seen", "--prompt", common.BIRD_PROMPT),
    ]
    common.print_table(
        [
            "Data",
            "Examples",
            "Names",
            "Logistic",
            "Logistic, best C",
            "zsl-edge",
            "Half: H, names",
            "Half: H, zsl-edge",
        ],
        (row for data in sets for row in accuracy_rows(data)),
    )
    common.print_table(["Data", "Names", "16 examples"], map(fit_row, sets))
    common.print_table(["Data", "All labels occur", "Half", "A fifth"], map(adapt_row, sets))


if __name__ == "__main__":
    main()
