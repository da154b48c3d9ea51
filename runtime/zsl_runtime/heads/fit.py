"""How well any label fits an image at all, from 0 to 1. docs/unknown.md has the methods and figures."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS, NameRecipe
from zsl_runtime.core.arrays import Floats
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import without_article

# A tenth of the radius inside or outside moves the fit from 0.5 to 0.73 or 0.27.
_LOGITS_A_RADIUS = 10


class Fit(Protocol):
    def of(self, image_vector: Floats) -> float: ...


def _name_scorer(vectors: Floats, recipe: NameRecipe, gpu: Gpu | None = None) -> MatchScorer:
    return MatchScorer(vectors * np.float32(recipe.logit_scale), recipe.logit_bias, gpu)


class NameFit:
    """From names alone.

    A softmax cannot say "none of these", and a fixed floor on the logit suits either clear photos or vague
    ones. So each image sets its own bar, from how it matches some hundreds of everyday nouns: the more those
    stand out, the more a true label is expected to.
    """

    def __init__(
        self,
        bundle: Bundle,
        recipe: NameRecipe,
        labels: Sequence[Label],
        vectors: Floats,
        gpu: Gpu | None = None,
    ) -> None:
        self._recipe = recipe.fit
        self._labels = _name_scorer(vectors, recipe, gpu)
        nouns = bundle.load(NOUN_VECTORS, np.load)
        self._nouns = _name_scorer(nouns, recipe)
        # The encoder gives a dog a low logit for "animal", so the nouns of a kind stand in for its name.
        self._stands_in = np.zeros(len(nouns), bool)
        kinds = self._recipe.kinds
        for label in labels:
            kind = without_article(label.words)
            self._stands_in[kinds.get(kind) or kinds.get(kind.removesuffix("s"), [])] = True

    def of(self, image_vector: Floats) -> float:
        return self.with_logits(image_vector)[1]

    def with_logits(self, image_vector: Floats) -> tuple[NDArray[np.float64], float]:
        """The labels' logits, and the fit."""
        logits, nouns = self._labels.scores(image_vector), self._nouns.scores(image_vector)
        return logits, sigmoid(nouns[self._stands_in].max(initial=logits.max()) - self._bar(nouns))

    def margins(self, image_vector: Floats) -> NDArray[np.float64]:
        """How far each label's own logit is above the bar."""
        return self._labels.scores(image_vector) - self._bar(self._nouns.scores(image_vector))

    def _bar(self, nouns: NDArray[np.float64]) -> float:
        recipe, leaders = self._recipe, np.sort(nouns)[-self._recipe.leaders :]
        weighted = recipe.best_weight * leaders[-1] + recipe.leaders_weight * leaders.mean()
        return float(weighted + recipe.mean_weight * nouns.mean() + recipe.offset)


class PrototypeFit:
    """From each class's typical image vector: 0.5 where the cosine distance to it equals its radius."""

    def __init__(self, prototypes: Floats, radii: Floats) -> None:
        self._depths = MatchScorer(prototypes / radii[:, None], 1 - 1 / radii.astype(np.float64))

    def of(self, image_vector: Floats) -> float:
        return sigmoid(_LOGITS_A_RADIUS * self._depths.scores(image_vector).max())


def sigmoid(logit: float) -> float:
    return float(0.5 + 0.5 * np.tanh(logit / 2))  # this form cannot overflow
