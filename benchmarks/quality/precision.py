"""Whether a `--target-precision` that is chosen on half of a test set holds on the other half."""

from pathlib import Path

import numpy as np

from benchmarks import common
from zsl_edge import Classifier, Encoder
from zsl_edge.evaluation.precision import PrecisionCurve
from zsl_runtime.labels.label import name_key

SPLITS, SLACK = 200, 0.02


def outcomes(classifier: Classifier, folders: list[Path]) -> list[np.ndarray]:
    """Each image's confidence, whether a label fits it, and whether that is its folder's name."""
    rows = list(classifier.classify(folders))
    is_right = [name_key(row.top[0].label) == name_key(Path(row.source).parent.name) for row in rows]
    confidences = [round(row.score * row.fit, 6) for row in rows]
    return [np.array(column) for column in (confidences, [row.status == "ok" for row in rows], is_right)]


def trial(columns: list[np.ndarray], target: float) -> list[str]:
    random, points = np.random.default_rng(0), []
    for _ in range(SPLITS):
        halves = np.array_split(random.permutation(len(columns[0])), 2)
        chosen_on, tried_on = (PrecisionCurve.of(*(column[half] for column in columns)) for half in halves)
        if (cut := chosen_on.reaching(target).min_confidence) is not None:
            points.append(tried_on.at(cut))
    if not points:
        return ["0%", "", ""]
    held = np.mean([point.precision is None or point.precision >= target - SLACK for point in points])
    return [
        f"{share:.0%}"
        for share in (len(points) / SPLITS, held, np.mean([point.coverage for point in points]))
    ]


def main() -> None:
    data, encoder = common.arguments(__doc__).parse_args().data, Encoder("pretrained")
    cub, eurosat, traps = (data / name for name in ("cub", "eurosat", "traps"))
    jobs = {
        "CUB, names": ({"classes": cub / "labels.txt"}, [cub / "test_seen", cub / "test_unseen"]),
        "EuroSAT, names": (
            {"labels": sorted(path.name for path in (eurosat / "test").iterdir())},
            [eurosat / "test"],
        ),
        "EuroSAT, examples": ({"examples": eurosat / "train"}, [eurosat / "test"]),
        "traps, names": ({"classes": traps / "labels.txt"}, [traps / "test"]),
        "traps, examples": ({"classes": traps / "labels.txt", "examples": traps / "train"}, [traps / "test"]),
    }
    rows = []
    for name, (options, folders) in jobs.items():
        columns = outcomes(Classifier(**options, encoder=encoder, min_confidence=0), folders)
        rows += ([name, target, *trial(columns, target)] for target in (0.9, 0.95))
    common.print_table(
        ["Data", "target", "splits that reach it", "of those, within 2 points", "coverage"], rows
    )


if __name__ == "__main__":
    main()
