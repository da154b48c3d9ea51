"""Scores labels by their names alone. docs/design/unknown.md has the method and figures."""

from collections.abc import Sequence

import numpy as np

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.errors import BundleError
from zsl_runtime.heads.blank import BlankByName
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.nouns import nearest_rows
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import without_article


def name_head(bundle: Bundle, labels: Sequence[Label], vectors: Floats, gpu: Gpu | None = None) -> Head:
    scorer = NameScorer(bundle, labels, vectors, gpu)
    return Head(labels, np.zeros(len(labels), bool), scorer.score, scorer.blank_limits)


class NameScorer:
    """A softmax cannot say "none of these", and a fixed floor on the logit suits either clear photos or vague
    ones. So each image sets its own bar, from how it matches some hundreds of everyday nouns: the more those
    stand out, the more a true label is expected to.
    """

    def __init__(
        self, bundle: Bundle, labels: Sequence[Label], vectors: Floats, gpu: Gpu | None = None
    ) -> None:
        if (recipe := bundle.manifest.names) is None:
            raise BundleError(f"The encoder of {bundle.folder} cannot read names.")
        self._recipe, scale = recipe.fit, np.float32(recipe.logit_scale)
        self._labels = MatchScorer(vectors * scale, recipe.logit_bias, gpu)
        nouns = bundle.load(NOUN_VECTORS, np.load)
        self._nouns = MatchScorer(nouns * scale, recipe.logit_bias)
        self._blank = BlankByName(labels, nearest_rows(vectors, nouns))
        # The encoder gives a dog a low logit for "animal", so the nouns of a kind stand in for its name.
        kinds = recipe.fit.kinds
        self._stand_ins = {
            column: rows
            for column, kind in enumerate(without_article(label.words) for label in labels)
            if (rows := kinds.get(kind) or kinds.get(kind.removesuffix("s")))
        }

    def score(self, vectors: Floats) -> Scores:
        logits, nouns = self._labels.scores(vectors), self._nouns.scores(vectors)
        raised = self._with_stand_ins(logits, nouns)
        scores = Scores(logits, raised - self._bar(nouns)[:, None])
        return self._blank.limit_if_blank(scores, raised, nouns)

    def blank_limits(self, vectors: Floats) -> Reals:
        logits, nouns = self._labels.scores(vectors), self._nouns.scores(vectors)
        return self._blank.limits(self._with_stand_ins(logits, nouns), nouns)

    def margins(self, vectors: Floats) -> Reals:
        """How far each label's logit is above the bar, with no noun standing in."""
        return self._labels.scores(vectors) - self._bar(self._nouns.scores(vectors))[:, None]

    def _with_stand_ins(self, logits: Reals, nouns: Reals) -> Reals:
        raised = logits.copy()
        for column, rows in self._stand_ins.items():
            raised[:, column] = np.maximum(logits[:, column], nouns[:, rows].max(axis=1))
        return raised

    def _bar(self, nouns: Reals) -> Reals:
        recipe, leaders = self._recipe, np.sort(nouns)[:, -self._recipe.leaders :]
        weighted = recipe.best_weight * leaders[:, -1] + recipe.leaders_weight * leaders.mean(axis=1)
        bar: Reals = weighted + recipe.mean_weight * nouns.mean(axis=1) + recipe.offset
        return bar
