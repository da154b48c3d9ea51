"""The HTML page about an evaluation."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from zsl_edge import pages
from zsl_edge.evaluation.charts import curve_chart, map_chart
from zsl_edge.evaluation.evaluate import Evaluation
from zsl_edge.pages import escape
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError

_MEANINGS = {
    "accuracy": ("Accuracy", "mean over all classes"),
    "zsl": ("ZSL", "unseen images, among unseen labels only"),
    "unseen": ("U", "unseen images, among all labels"),
    "seen": ("S", "seen images, among all labels"),
    "harmonic": ("H", "harmonic mean of U and S"),
    "ausuc": ("AUSUC", "area under the seen-against-unseen curve"),
    "gate_auroc": ("AUROC", "how well the gate tells unseen images from seen; 0.5 is chance"),
    "unknown": ("Unknown", "images that classify would not label"),
}

_CONFUSIONS, _MISTAKES_SHOWN, _EXAMPLES_SHOWN = 12, 3, 2
_THUMBNAIL = ImageRecipe(96, 96, "bilinear", shortest_edge=96)
_STYLE = """
td:has(img) { white-space: nowrap }
img { margin: 0 3px 3px 0 }
.grid { stroke: #e3e3e3; fill: none } .area { fill: #2563eb; opacity: .1 }
.line { stroke: #2563eb; stroke-width: 2; fill: none } .here { fill: #d9480f }
.name { paint-order: stroke; stroke: #fff; stroke-width: 3px }
"""


def headlines(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each metric that applies: its name, figure and meaning. None only repeats the accuracy."""
    has_both_kinds = summary["harmonic"] is not None
    repeats = (
        []
        if has_both_kinds
        else [key for key in ("zsl", "unseen", "seen") if summary[key] == summary["accuracy"]]
    )
    return [
        (name, f"{summary[key]:.{3 if key == 'gate_auroc' else 1}f}", meaning)
        for key, (name, meaning) in _MEANINGS.items()
        if summary[key] is not None and key not in repeats
    ]


def render_report(evaluation: Evaluation, bundle_description: str) -> str:
    summary = evaluation.summary()
    curve = evaluation.outcomes.curve()
    classes = pages.table(
        ["Class", "Kind", "Images", "Accuracy, %", "Unknown, %"],
        (
            [
                escape(row.label),
                "seen" if row.seen else "unseen",
                row.images,
                f"{row.accuracy:.1f}",
                f"{row.unknown:.1f}",
            ]
            for row in sorted(evaluation.by_class(), key=lambda row: row.accuracy)
        ),
    )
    body = f"""<h1>Evaluation</h1>
<p>{escape(bundle_description)}. {summary["images"]:,} images, {summary["errors"]:,} unreadable;
{len(evaluation.head.labels):,} labels. Accuracies are closed-set means over classes, in percent.</p>
{pages.tiles(headlines(summary))}
<h2>Most confused classes</h2>{_confusions(evaluation)}
<h2>Seen against unseen</h2>
{_CURVE_NOTE + curve_chart(curve, evaluation.outcomes.metrics()) if curve else _NO_CURVE}
<h2>Map of images and classes</h2>
<p>t-SNE of a sample. Dots are images, coloured by true class. Each diamond is a class vector, placed among
the images that it scores highest: filled if seen, white if unseen. Point at a mark for its name.</p>
{map_chart(evaluation)}
<h2>Classes, weakest first</h2>{classes}"""
    return pages.page("evaluation", _STYLE, body)


_CURVE_NOTE = "<p>The dot is this run. A larger <code>--favour-unseen</code> moves it to the right.</p>"
_NO_CURVE = "<p>The curve needs examples or a trained bundle, and images of both seen and unseen classes.</p>"


def _confusions(evaluation: Evaluation) -> str:
    truth, predicted = evaluation.outcomes.truth, evaluation.outcomes.predictions()
    pairs = Counter(zip(truth[truth != predicted], predicted[truth != predicted], strict=True))
    if not pairs:
        return "<p>No image was given a wrong label.</p>"
    labels, paths = evaluation.head.labels, evaluation.data.paths
    rows = []
    for (true, taken), count in pairs.most_common(_CONFUSIONS):
        row = [
            escape(labels[true].name),
            escape(labels[taken].name),
            f"{count}&nbsp;of&nbsp;{np.sum(truth == true)}",
        ]
        if paths:
            mistakes = np.flatnonzero((truth == true) & (predicted == taken))[:_MISTAKES_SHOWN]
            examples = np.flatnonzero(truth == taken)[:_EXAMPLES_SHOWN]
            row += ["".join(_thumbnail(paths[index]) for index in own) for own in (mistakes, examples)]
        rows.append(row)
    return pages.table(
        ["Class", "Taken for", "Images", *(["Mistaken images", "The other class"] if paths else [])], rows
    )


def _thumbnail(path: str) -> str:
    try:
        return pages.thumbnail(path, path, _THUMBNAIL)
    except ImageError:
        return ""
