"""The HTML page about an evaluation. Samples and limits keep its size bounded."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from zsl_edge import pages
from zsl_edge.data.features import photos_of, pixels_or_error
from zsl_edge.data.photos import LabelledPhoto
from zsl_edge.evaluation.evaluate import NO_LABEL, Evaluation
from zsl_edge.evaluation.metrics import Indices
from zsl_edge.evaluation.tsne import map_images_and_classes
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Reals
from zsl_runtime.core.errors import ImageError
from zsl_runtime.labels.label import NONE_LABEL

_MEANINGS = {
    "accuracy": ("Accuracy", "mean over all classes"),
    "zsl": ("ZSL", "unseen images, among unseen labels only"),
    "unseen": ("U", "unseen images, among all labels"),
    "seen": ("S", "seen images, among all labels"),
    "harmonic": ("H", "harmonic mean of U and S"),
    "ausuc": ("AUSUC", "area under the seen-against-unseen curve"),
    "gate_auroc": ("AUROC", "how well the gate tells unseen images from seen; 0.5 is chance"),
    "right": ("Right", "images of the labels that classify would give the right one"),
    "unknown": ("Unknown", "images of the labels that it would leave unknown"),
    "rejected": ("Rejected", "(none) images that it would rightly leave unknown"),
    "precision": ("Precision", "of the images that get a label, those that get the right one"),
    "coverage": ("Coverage", "of all images, those that get a label"),
    "sequences": ("Sequences", "how many the images form"),
    "sequences_right": ("Sequences right", "of those that show a label, the share that gets it"),
    "sequences_unknown": ("Sequences unknown", "of those that show a label, the share that gets none"),
    "sequences_rejected": ("Sequences rejected", "of those that show none, the share that gets none"),
}

_CONFUSIONS, _MISTAKES_SHOWN, _EXAMPLES_SHOWN = 12, 3, 2
_THUMBNAIL = ImageRecipe(96, 96, "bilinear", shortest_edge=96)
_CURVE_POINTS = 400
_MARKED = (0.5, 0.9, 0.7, 0.3, 0.99, 0.1, 0.8, 0.6, 0.4, 0.2, 0.95, 0.999)  # the earlier get a place first
_MARKS_APART = 8  # percent
_MAPPED_CLASSES, _MAPPED_IMAGES, _MAP_SIZE = 200, 1000, (820, 560)


def headlines(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each metric that applies: its name, figure and meaning. None only repeats the accuracy."""
    has_both_kinds = summary["harmonic"] is not None
    repeats = (
        []
        if has_both_kinds
        else [key for key in ("zsl", "unseen", "seen") if summary[key] == summary["accuracy"]]
    )
    return [
        (name, _figure(key, summary[key]), meaning)
        for key, (name, meaning) in _MEANINGS.items()
        if summary.get(key) is not None and key not in repeats
    ]


def _figure(key: str, value: float) -> str:
    if key in ("precision", "coverage"):
        value *= 100
    return format(value, {"gate_auroc": ".3f", "sequences": ","}.get(key, ".1f"))


def render_report(evaluation: Evaluation, bundle_description: str, warnings: Sequence[str]) -> str:
    summary, curve = evaluation.summary(), evaluation.outcomes.curve()
    precision, truth, given = evaluation.tradeoff.curve, evaluation.truth, evaluation.given
    coverages, precisions = (
        100 * precision.labelled / precision.images,
        100 * precision.right / precision.labelled,
    )
    is_wrong = (given != NO_LABEL) & (given != truth)
    pairs = Counter(zip(truth[is_wrong], given[is_wrong], strict=True))
    return pages.render(
        "evaluation.html",
        description=bundle_description,
        warnings=warnings,
        summary=summary,
        tradeoff=evaluation.tradeoff,
        label_count=len(evaluation.head.labels),
        has_seen=evaluation.head.is_seen.any(),
        headlines=headlines(summary),
        pairs=pairs,
        confusions=list(_confusions(evaluation, pairs)),
        curve=curve and thinned(curve.unseen, curve.seen),
        precision_curve=thinned(coverages, precisions),
        marks=marks_on(precision.confidences, coverages, precisions),
        map=list(_map(evaluation)),
        classes=evaluation.by_class(),
    )


def _confusions(evaluation: Evaluation, pairs: Counter[tuple[int, int]]) -> Iterator[dict[str, object]]:
    truth, labels, photos = evaluation.truth, evaluation.head.labels, photos_of(evaluation.data)
    for (true, taken), count in pairs.most_common(_CONFUSIONS):
        mistakes = np.flatnonzero((truth == true) & (evaluation.given == taken))[:_MISTAKES_SHOWN]
        examples = np.flatnonzero(truth == taken)[:_EXAMPLES_SHOWN]
        yield {
            "label": NONE_LABEL if true == NO_LABEL else labels[true].name,
            "taken_for": labels[taken].name,
            "count": count,
            "images": int(np.sum(truth == true)),
            "mistakes": thumbnails(photos, mistakes) if photos else {},
            "examples": thumbnails(photos, examples) if photos else {},
        }


def marks_on(values: Reals, across: Reals, up: Reals) -> list[tuple[float, float, float]]:
    """Where some round thresholds lie on a curve whose `values` fall, far enough apart to be read."""
    marks: list[tuple[float, float, float]] = []
    for value in _MARKED:
        if (point := np.sum(values >= value) - 1) >= 0:
            place = across[point], up[point]
            if all(math.dist(place, other[1:]) >= _MARKS_APART for other in marks):
                marks.append((value, *place))
    return marks


def thumbnails(photos: Sequence[LabelledPhoto], rows: Indices) -> dict[str, str]:
    found = {}
    for row in rows:
        if not isinstance(pixels := pixels_or_error(photos[row], _THUMBNAIL), ImageError):
            found[photos[row].place] = pages.thumbnail(Image.fromarray(pixels), _THUMBNAIL)
    return found


def thinned(across: Reals, up: Reals) -> list[tuple[float, float]]:
    shown = np.linspace(0, len(up) - 1, min(len(up), _CURVE_POINTS)).round().astype(int)
    return list(zip(across[shown].tolist(), up[shown].tolist(), strict=True))


def _map(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    """For each class of a seeded sample, its place and those of its images."""
    head, truth, random = evaluation.head, evaluation.truth, np.random.default_rng(0)
    classes = np.sort(random.permutation(np.unique(evaluation.outcomes.truth))[:_MAPPED_CLASSES])
    each = _MAPPED_IMAGES // len(classes)
    sample = np.concatenate([random.permutation(np.flatnonzero(truth == index))[:each] for index in classes])
    vectors = evaluation.data.vectors[sample]
    logits = head.score(vectors).logits
    log_shares = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    points = (map_images_and_classes(vectors, log_shares[:, classes].T) * _MAP_SIZE).round(1)
    for index, place in zip(classes, points[len(sample) :], strict=True):
        yield {
            "label": head.labels[index].name,
            "seen": head.is_seen[index],
            "place": place,
            "images": points[: len(sample)][truth[sample] == index],
        }
