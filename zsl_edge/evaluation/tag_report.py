"""The HTML page about an evaluation of tags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zsl_edge import pages
from zsl_edge.evaluation.precision import PrecisionCurve
from zsl_edge.evaluation.report import marks_on, thinned, thumbnails
from zsl_edge.evaluation.tags import TagEvaluation
from zsl_runtime.core.arrays import sigmoid

# Each figure's name, what turns it into percent, and its meaning.
_MEANINGS = {
    "map": ("mAP", 1, "average precision at every threshold, as a mean over labels"),
    "precision": ("Precision", 100, "of the tags given, those that are right"),
    "recall": ("Recall", 100, "of the labels that the images show, those that are tagged"),
    "f1": ("F1", 100, "harmonic mean of precision and recall"),
    "unknown": ("Unknown", 1, "images that show a label and get no tag"),
    "rejected": ("Rejected", 1, "images that show no label and rightly get no tag"),
}
_LABELS_WITH_PICTURES, _MISTAKES_SHOWN = 20, 3


def tag_headlines(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    return [
        (name, percent(summary[key], scale), meaning)
        for key, (name, scale, meaning) in _MEANINGS.items()
        if summary[key] is not None
    ]


def percent(value: float | None, scale: float = 100) -> str:
    return "-" if value is None else f"{scale * value:.1f}"


def render_tag_report(evaluation: TagEvaluation, bundle_description: str, warnings: Sequence[str]) -> str:
    summary, results = evaluation.summary(), evaluation.by_label()
    truth, tagged, log_odds = evaluation.truth, evaluation.is_tagged, evaluation.log_odds
    curve = PrecisionCurve.of(log_odds.ravel(), np.ones(truth.size, bool), truth.ravel())
    # Nearly all pairs are far down the list, so only the first and the last at each recall are drawn.
    points = np.flatnonzero(np.diff(curve.right, prepend=-1) | np.diff(curve.right, append=-1))
    recalls, precisions = 100 * curve.right / truth.sum(), 100 * curve.right / curve.labelled
    mistakes = np.sum(truth != tagged, axis=0)

    def worst(column: int, shows_it: bool) -> tuple[int, dict[str, str]]:
        rows = np.flatnonzero((truth[:, column] == shows_it) & (tagged[:, column] != shows_it))
        order = np.argsort(log_odds[rows, column] * (1 if shows_it else -1), kind="stable")
        return len(rows), thumbnails(evaluation.photos, rows[order[:_MISTAKES_SHOWN]])

    return pages.render(
        "tag_evaluation.html",
        description=bundle_description,
        warnings=warnings,
        summary=summary,
        tradeoff=evaluation.tradeoff,
        headlines=tag_headlines(summary),
        curve=thinned(recalls[points], precisions[points]),
        marks=marks_on(sigmoid(curve.confidences), recalls, precisions),
        mistaken_count=int(np.count_nonzero(mistakes)),
        mistaken=[
            (results[column], [worst(column, shows_it) for shows_it in (False, True)])
            for column in np.argsort(-mistakes, kind="stable")[:_LABELS_WITH_PICTURES]
            if mistakes[column]
        ],
        labels=sorted(results, key=lambda row: (row.average_precision is None, row.average_precision)),
        percent=percent,
    )
