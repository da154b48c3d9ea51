"""Scores an image against each label's examples, with a head that was trained on episodes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import FileRecord
from zsl_runtime.bundle.manifest import CLASS_HEAD_GRAPH, IMAGE_HEAD_GRAPH, PAIR_GRAPH, EpisodicRecipe
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.parallel import map_rows
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.blank import content_by_likeness
from zsl_runtime.heads.examples.class_means import ClassMeans
from zsl_runtime.heads.examples.mislabelled import point_out_mislabelled
from zsl_runtime.heads.head import Head, Margin, Pictures, Scores
from zsl_runtime.labels.label import Label, without

_GRAPHS = (IMAGE_HEAD_GRAPH, CLASS_HEAD_GRAPH, PAIR_GRAPH)
_latest_graphs: dict[str, tuple[FileRecord, OnnxRuntimeCpu]] = {}
_NUMBERS_AT_ONCE = 1 << 19
_LARGEST_CHECK = 2_048  # the search for mislabelled examples decomposes a matrix of this side
_LOGITS_AN_EVIDENCE = 20


def episodic_head(
    bundle: Bundle,
    recipe: EpisodicRecipe,
    labels: Sequence[Label],
    examples: Features | None,
) -> Head:
    """The classes of `examples` are in the order of `labels`."""
    if examples is None:
        raise LabelError(
            f"{bundle.folder} was trained on episodes, so it knows a label only by its examples. Give "
            "`examples`, with a folder of images for each label, or use `bundle='pretrained'`."
        )
    if bare := without(labels, examples.classes):
        raise bare[0].error(
            f"has no example, and this {bundle.manifest.method} knows a label only by its examples. "
            "Add a folder for it to `examples`, or leave it out."
        )
    if log.isEnabledFor(logging.INFO) and min(examples.vectors.shape) <= _LARGEST_CHECK:
        # In closed form, since the network would have to run on every pair.
        evidence = ClassMeans(examples.vectors, examples.targets).held_out.evidence
        point_out_mislabelled(_LOGITS_AN_EVIDENCE * evidence, examples, labels)
    return Head(labels, np.ones(len(labels), bool), _Scorer(bundle, recipe, examples).score)


class _Scorer:
    def __init__(self, bundle: Bundle, recipe: EpisodicRecipe, examples: Features) -> None:
        self._image_head, class_head, self._pair = (_graph(bundle, name) for name in _GRAPHS)
        self._examples = examples
        counts, groups = np.bincount(examples.targets), []
        for target in range(len(counts)):
            members = examples.vectors[examples.targets == target]
            rows = np.concatenate([class_head.run(part) for part in _in_parts(members)])
            groups.append(rows.mean(axis=0, keepdims=True) if recipe.pools_examples else rows)
        self._rows, self._sizes = np.concatenate(groups), np.array([len(rows) for rows in groups])
        weights = 1 / counts[:, None]
        self._scales, self._shifts, self._bars = (
            weights * astuple(recipe.one) + (1 - weights) * astuple(recipe.many)
        ).T

    def score(self, pictures: Pictures) -> Scores:
        logits = self._scales * map_rows(self._mean_scores, pictures.vectors) + self._shifts
        content = content_by_likeness(pictures, self._examples.vectors, self._examples.targets)
        return Scores(logits, {Margin.CONTENT: content, Margin.MATCH: logits - self._bars})

    def _mean_scores(self, vector: Floats) -> Reals:
        image = self._image_head.run(vector[None])
        pairs = (np.hstack([image.repeat(len(part), axis=0), part]) for part in _in_parts(self._rows))
        scores = np.concatenate([self._pair.run(part) for part in pairs], dtype=np.float64)
        means: Reals = np.add.reduceat(scores, self._sizes.cumsum() - self._sizes) / self._sizes
        return means


def _graph(bundle: Bundle, name: str) -> OnnxRuntimeCpu:
    """Kept by content, since an evaluation makes a scorer for each of its episodes."""
    record = bundle.manifest.files[name]
    if (latest := _latest_graphs.get(name)) is None or latest[0] != record:
        latest = _latest_graphs[name] = record, bundle.load(name, OnnxRuntimeCpu)
    return latest[1]


def _in_parts(rows: Floats) -> Iterator[Floats]:
    """A row may be a whole feature map, so many at once would take gigabytes."""
    step = max(1, _NUMBERS_AT_ONCE // rows.shape[1])
    return (rows[start : start + step] for start in range(0, len(rows), step))
