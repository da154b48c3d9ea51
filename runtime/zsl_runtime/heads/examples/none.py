"""Measures the labels' fit against the `(none)` examples, which show none of them.

A label must fit an image clearly better than it fits the nearest such examples. That takes out what an empty
scene or a look-alike adds to the fit, and costs nothing where the examples are unrelated to the labels.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.examples.head import MAX_EXAMPLES_TIMES_LABELS
from zsl_runtime.heads.head import Head, Margin, Pictures, Scores

MOST_NONE_EXAMPLES = 2_500  # each image is compared with each
_NEIGHBOURS = 5
_LEAD = 2.0  # in log-odds
# An example reaches as far as the next one, and at least this cosine distance. Beyond that, its effect falls
# with this power of the distance, as does its weight among the neighbours.
_LEAST_REACH, _POWER = 0.04, 3
_FAR_BAR = 0.5  # so much of it stays at any distance, since a camera's empty scene drifts with the weather
# Within this distance the scene is the same, and a label that leads may fit though it fell a little short.
_SAME_SCENE, _MOST_LIFT = 0.1, 1.5
_SAME_PICTURE = 1e-4


def with_none_examples(
    head: Head, examples: Floats, labelled: Floats | None = None, given: Features | None = None
) -> Head:
    """`given` are the run's own examples, which have their windows if it gives tags."""
    windows_of = dict(zip(map(bytes, given.vectors), given.windows or (), strict=False)) if given else {}

    def fits_of(vectors: Floats) -> Reals:
        scored = head.in_batches(vectors, None, [windows_of.get(bytes(vector)) for vector in vectors])
        return np.concatenate([scores.margins[Margin.MATCH] for scores in scored])

    none = NoneExamples(examples, len(head.labels), fits_of, labelled)

    def score(pictures: Pictures) -> Scores:
        scores = head.scorer(pictures)
        return scores.with_margin(
            Margin.UNLIKE_NONE, scores.margins[Margin.MATCH] - none.bars(pictures.vectors)[0]
        )

    return replace(head, scorer=score)


class NoneExamples:
    """They count for less where an image is nearer to one of the `labelled` examples."""

    def __init__(
        self, examples: Floats, labels: int, fits_of: Callable[[Floats], Reals], labelled: Floats | None
    ) -> None:
        most = min(MOST_NONE_EXAMPLES, MAX_EXAMPLES_TIMES_LABELS // labels)
        self._examples = examples = np.ascontiguousarray(examples[:: 1 + (len(examples) - 1) // most])
        self._bars, self._labelled = fits_of(examples).clip(min=-1e9) + _LEAD, labelled
        nearest_two = np.sort(1 - examples @ examples.T)[:, :2]  # the first is the example itself
        self._reaches = np.maximum(nearest_two[:, -1], _LEAST_REACH)

    def bars(self, vectors: Floats) -> tuple[Reals, NDArray[np.bool_]]:
        """The log-odds that each label must reach in each image, and whether its scene is an example's."""
        distances = _distances(vectors, self._examples)
        nearest = np.argsort(distances, kind="stable")[:, :_NEIGHBOURS]
        distances = np.take_along_axis(distances, nearest, axis=1)
        weights = distances**-_POWER / np.sum(distances**-_POWER, axis=1, keepdims=True)
        effect = np.sum(
            weights * np.minimum(self._reaches[nearest] / distances, 1) ** _POWER, axis=1, keepdims=True
        )
        whole = np.sum(weights[..., None] * self._bars[nearest], axis=1)
        faded = np.maximum(effect * whole, _FAR_BAR)
        if self._labelled is not None:
            nearness = _distances(vectors, self._labelled).min(axis=1) / distances[:, 0]
            faded = np.minimum(faded, nearness[:, None] ** _POWER * whole.clip(min=0))
        return np.where(faded < whole, faded, whole), distances[:, :1] < _SAME_SCENE


def _distances(vectors: Floats, examples: Floats) -> Reals:
    """A product for each image, so that no last digit depends on the batch."""
    distances: Reals = np.maximum(1 - (vectors[:, None] @ examples.T)[:, 0], _SAME_PICTURE)
    return distances
