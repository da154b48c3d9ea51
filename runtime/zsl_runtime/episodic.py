"""Scores an image against each label's examples, with a head that was trained on episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.arrays import Floats
from zsl_runtime.backend import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import LabelError
from zsl_runtime.features import Features
from zsl_runtime.fit import sigmoid
from zsl_runtime.labels import Label
from zsl_runtime.manifest import BUNDLE, CLASS_HEAD_GRAPH, IMAGE_HEAD_GRAPH, PAIR_GRAPH, EpisodicRecipe
from zsl_runtime.sealed import FileRecord

_GRAPHS = (IMAGE_HEAD_GRAPH, CLASS_HEAD_GRAPH, PAIR_GRAPH)
_NUMBERS_AT_ONCE = 1 << 19


def needs_examples(bundle: Bundle) -> LabelError:
    return LabelError(
        f"{bundle.folder} was trained on episodes, so it knows a label only by its examples. Give "
        "--examples FOLDER, with a folder of images for each label. For names alone, use --bundle pretrained."
    )


class EpisodicScorer:
    def __init__(
        self, bundle: Bundle, recipe: EpisodicRecipe, labels: Sequence[Label], examples: Features
    ) -> None:
        self._image_head, class_head, self._pair = (
            _graph(bundle.folder / name, bundle.manifest.files[name]) for name in _GRAPHS
        )
        index_of = {label.key: index for index, label in enumerate(examples.classes)}
        groups, counts = [], []
        for label in labels:
            own = examples.vectors[examples.targets == index_of.get(label.key, -1)]
            if not len(own):
                raise label.error(
                    f"has no example, and {bundle.folder} knows a label only by its examples. "
                    "Add a folder for it to --examples, or leave it out."
                )
            rows = np.concatenate([class_head.run(part) for part in _in_parts(own)])
            groups.append(rows.mean(axis=0, keepdims=True) if recipe.pools_examples else rows)
            counts.append(len(own))
        self._rows, self._sizes = np.concatenate(groups), np.array([len(rows) for rows in groups])
        weights = 1 / np.array(counts)[:, None]
        self._scales, self._shifts, self._bars = (
            weights * astuple(recipe.one) + (1 - weights) * astuple(recipe.many)
        ).T

    def with_logits(self, image_vector: Floats) -> tuple[NDArray[np.float64], float]:
        """The labels' logits, and the fit."""
        image = self._image_head.run(image_vector[None])
        pairs = (np.hstack([image.repeat(len(part), axis=0), part]) for part in _in_parts(self._rows))
        scores = np.concatenate([self._pair.run(part) for part in pairs], dtype=np.float64)
        means = np.add.reduceat(scores, self._sizes.cumsum() - self._sizes) / self._sizes
        logits = self._scales * means + self._shifts
        return logits, sigmoid((logits - self._bars).max())


@lru_cache(len(_GRAPHS))
def _graph(path: Path, record: FileRecord) -> OnnxRuntimeCpu:
    """Kept by content, since an evaluation makes a scorer for each of its episodes."""
    return OnnxRuntimeCpu(BUNDLE.verified(path, {path.name: record}))


def _in_parts(rows: Floats) -> Iterator[Floats]:
    """A row may be a whole feature map, so many at once would take gigabytes."""
    step = max(1, _NUMBERS_AT_ONCE // rows.shape[1])
    return (rows[start : start + step] for start in range(0, len(rows), step))
