"""`--examples`, `(none)` examples and `--adapt` on EuroSAT, CIFAR-10, CUB and camera traps."""

import csv
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import common
from zsl_edge import Classifier, Encoder, Row
from zsl_edge.evaluation.metrics import auroc, harmonic_mean
from zsl_runtime.labels.label import NONE_LABEL

SEEDS, SHOTS = range(5), (1, 4, 16)
REGULARISATIONS = (1, 100, 10_000)
EMPTY = "empty"

Rows = list[Row]
Paths = Sequence[Path]


@cache
def encoder() -> Encoder:
    return Encoder("pretrained", preload=False)


class DataSet:
    def __init__(self, name: str, train: Path, test: Path, prompts: Sequence[str] = ()) -> None:
        """Its classes are those that both folders have."""
        self.name, self.train, self.test, self._prompts = name, train, test, prompts
        self.classes = sorted(path.name for path in test.iterdir() if (train / path.name).exists())
        self.classes = [name for name in self.classes if name != EMPTY]
        self.by_names = self.classify(self.classes)

    def classify(
        self,
        labels: Sequence[str],
        examples: Paths = (),
        none: Paths = (),
        tested: Sequence[str] = (),
        adapt: bool = False,
    ) -> Rows:
        marked = [*((path, path.parent.name) for path in examples), *((path, NONE_LABEL) for path in none)]
        with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as table:
            csv.writer(table).writerows(
                [("path", "label"), *((path.resolve(), name) for path, name in marked)]
            )
            table.flush()
            classifier = Classifier(
                labels,
                examples=table.name if marked else None,
                encoder=encoder(),
                prompts=self._prompts,
                top_k=1,
            )
        return list(classifier.classify([self.test / name for name in tested or self.classes], adapt=adapt))

    def share(self, parts: int, seed: int) -> list[str]:
        return sorted(
            np.random.default_rng(seed).permutation(self.classes)[: len(self.classes) // parts].tolist()
        )

    def draw(self, classes: Sequence[str], shots: int, seed: int) -> list[Path]:
        return drawn([self.train / name for name in classes], shots, seed)


def drawn(folders: Paths, count: int, seed: int) -> list[Path]:
    """From each folder."""
    random = np.random.default_rng([seed, count])
    groups = (sorted(folder.iterdir()) for folder in folders)
    return [group[index] for group in groups for index in random.permutation(len(group))[:count]]


def truth_of(rows: Rows) -> np.ndarray:
    return np.array([Path(str(row.source)).parent.name for row in rows])


def accuracy(rows: Rows, classes: Sequence[str] = (), labels: Sequence[str] = ()) -> float:
    """Closed-set: the mean over `classes`, or over all that occur. `labels` may stand in for the rows'."""
    truth = truth_of(rows)
    right = truth == np.array(labels if len(labels) else [row.top[0].label for row in rows])
    return 100 * float(np.mean([right[truth == name].mean() for name in classes or set(truth)]))


def harmonic(rows: Rows, seen: Sequence[str]) -> float:
    return float(harmonic_mean(accuracy(rows, seen), accuracy(rows, list(set(truth_of(rows)) - set(seen)))))


def kept_and_rejected(rows: Rows, listed: Sequence[str]) -> list[float]:
    """With the AUROC of `fit`."""
    fits, is_listed = np.array([row.fit for row in rows]), np.isin(truth_of(rows), listed)
    figures = np.mean(fits[is_listed] >= 0.5), np.mean(fits[~is_listed] < 0.5), auroc(fits, is_listed)
    return [100 * figure for figure in figures]


def over_seeds(measure: Callable[[int], Sequence[object]]) -> np.ndarray:
    return np.mean(np.array([measure(seed) for seed in SEEDS]), axis=0)


def vectors(paths: Sequence[object]) -> np.ndarray:
    return common.cached_vectors(common.pretrained(), list(map(str, paths)))


def accuracy_rows(data: DataSet) -> Iterator[list[object]]:
    tests = vectors([row.source for row in data.by_names])

    def measure(shots: int, seed: int) -> list[float]:
        examples, half = data.draw(data.classes, shots, seed), data.share(2, seed)
        training = vectors(examples), [path.parent.name for path in examples]
        peers = (LogisticRegression(C=c, max_iter=1000).fit(*training) for c in REGULARISATIONS)
        of_half = [path for path in examples if path.parent.name in half]
        return [
            accuracy(data.classify(data.classes, examples)),
            harmonic(data.by_names, half),
            harmonic(data.classify(data.classes, of_half), half),
            *(accuracy(data.by_names, labels=peer.predict(tests)) for peer in peers),
        ]

    for shots in SHOTS:
        ours, names_h, our_h, *peers = over_seeds(partial(measure, shots))
        figures = accuracy(data.by_names), peers[0], max(peers), ours, names_h, our_h
        yield [data.name, shots, *(f"{figure:.1f}" for figure in figures)]


def fit_row(data: DataSet, unrelated: Path) -> list[str]:
    """Half of the classes are listed. The `(none)` examples show the other half, or are unrelated photos."""

    def measure(seed: int) -> list[list[float]]:
        half = data.share(2, seed)
        examples = data.draw(half, 16, seed)
        look_alikes = data.draw([name for name in data.classes if name not in half], 4, seed)
        given = [
            ((), ()),
            (examples, ()),
            ((), drawn([unrelated], 32, seed)),
            ((), look_alikes),
            (examples, look_alikes),
        ]
        return [kept_and_rejected(data.classify(half, *pair), half) for pair in given]

    return [data.name, *("{:.1f} / {:.1f} ({:.1f})".format(*figures) for figures in over_seeds(measure))]


def empty_frame_rows(traps: DataSet, labels: Sequence[str]) -> Iterator[list[object]]:
    tested = sorted(path.name for path in traps.test.iterdir())
    for count, shots in ((0, 0), (1, 0), (8, 0), (32, 0), (0, 4), (8, 4)):
        draws = [(traps.draw(traps.classes, shots, seed), traps.draw([EMPTY], count, seed)) for seed in SEEDS]
        kept, rejected, _ = np.transpose(
            [kept_and_rejected(traps.classify(labels, *pair, tested), labels) for pair in draws]
        )
        yield [
            count,
            shots,
            *(f"{row.mean():.1f} ({row.min():.1f} to {row.max():.1f})" for row in (kept, rejected)),
        ]


def trained_row(traps: DataSet) -> list[str]:
    """On every training frame that shows something."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle, data = Path(scratch, "bundle"), Path(scratch, "data")
        shutil.copytree(traps.train, data, ignore=shutil.ignore_patterns(EMPTY))
        common.train_and_export(bundle, "--data", data)
        classifier = Classifier(bundle=bundle)
        rows = list(classifier.classify([traps.test / name for name in (*traps.classes, EMPTY)]))
    return ["0", "trained", *(f"{figure:.1f}" for figure in kept_and_rejected(rows, traps.classes)[:2])]


def adapt_row(data: DataSet) -> list[str]:
    def measure(parts: int, seed: int) -> list[float]:
        present = data.share(parts, seed)
        adapted = data.classify(data.classes, tested=present, adapt=True)
        return [accuracy(data.by_names, present), accuracy(adapted)]

    pairs = measure(1, 0), *(over_seeds(partial(measure, parts)) for parts in (2, 5))
    return [data.name, *("{:.1f} to {:.1f}".format(*pair) for pair in pairs)]


def main() -> None:
    root = common.arguments(__doc__).parse_args().data
    logging.disable()
    traps = DataSet("Traps", root / "traps/train", root / "traps/test")
    common.print_table(
        ["(none) examples", "Examples a class", "Animals kept", "Empty frames rejected"],
        [
            *empty_frame_rows(traps, (root / "traps/labels.txt").read_text("utf-8").splitlines()),
            trained_row(traps),
        ],
    )
    sets = [
        DataSet("EuroSAT", root / "eurosat/train", root / "eurosat/test"),
        DataSet("CIFAR-10", root / "cifar10/train", root / "cifar10/test"),
        DataSet("CUB", root / "cub/train", root / "cub/test_seen", [common.BIRD_PROMPT]),
        traps,
    ]
    headings = (
        "Data; Examples; Names; Logistic; Logistic, best C; zsl-edge; Half: H, names; Half: H, zsl-edge"
    )
    common.print_table(headings.split("; "), (row for data in sets for row in accuracy_rows(data)))
    unrelated = Path(common.imagenet(root).paths[0]).parent
    common.print_table(
        [
            "Data",
            "Names",
            "16 examples",
            "Unrelated (none)",
            "Look-alike (none)",
            "16 examples and look-alikes",
        ],
        (fit_row(data, unrelated) for data in sets),
    )
    common.print_table(["Data", "All labels occur", "Half", "A fifth"], map(adapt_row, sets))


if __name__ == "__main__":
    main()
