"""How well any label fits an image at all, from names alone. docs/unknown.md has the method and figures.

A softmax cannot say "none of these", and a fixed floor on the logit suits either clear photos or vague
ones. So each image sets its own bar, from how it matches some hundreds of everyday nouns: the more those
stand out, the more a true label is expected to.
"""

from collections.abc import Sequence

import numpy as np

from zsl_runtime.arrays import Floats
from zsl_runtime.bundle import Bundle
from zsl_runtime.labels import Label
from zsl_runtime.manifest import NOUN_VECTORS
from zsl_runtime.match import MatchScorer
from zsl_runtime.wording import without_article


class NameFit:
    def __init__(self, bundle: Bundle, labels: Sequence[Label]) -> None:
        self._recipe = bundle.manifest.fit
        nouns = np.load(bundle.verified(NOUN_VECTORS))
        self._nouns = MatchScorer(nouns, bundle.manifest.head)
        # The encoder gives a dog a low logit for "animal", so the nouns of a kind stand in for its name.
        self._stands_in = np.zeros(len(nouns), bool)
        kinds = self._recipe.kinds
        for label in labels:
            kind = without_article(label.words)
            self._stands_in[kinds.get(kind) or kinds.get(kind.removesuffix("s"), [])] = True

    def of(self, image_vector: Floats, best_label_logit: float) -> float:
        """0 to 1, and 0.5 where the best label just reaches the bar."""
        recipe = self._recipe
        logits, rows = self._nouns.rank(image_vector)
        bar = (
            recipe.best_weight * logits[0]
            + recipe.leaders_weight * logits[: recipe.leaders].mean()
            + recipe.mean_weight * logits.mean()
            + recipe.offset
        )
        evidence = logits[self._stands_in[rows]].max(initial=best_label_logit)
        return float(0.5 + 0.5 * np.tanh((evidence - bar) / 2))  # the logistic function, free of overflow
