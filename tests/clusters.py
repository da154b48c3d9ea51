"""Embeddings drawn from a seed, with a shared direction, nuisance directions and names of any quality."""

import numpy as np
from scipy.special import expit, logit

from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.head import Head, Margin, Scores
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import Decider, Policy

SIZE = 128


def decided(decider, vectors):
    return list(decider.rows([Part(Origin(None), vector) for vector in vectors]))


def assert_given_labels_fit(head, vectors, threshold, is_blank=None):
    """Each row's labels fit by the head's own margins, and a row is unknown only if no label does."""
    blank = np.zeros(len(vectors), bool) if is_blank is None else is_blank
    parts = [Part(Origin(None), vector, is_blank=flag) for vector, flag in zip(vectors, blank, strict=True)]
    rows = Decider(head, Policy(threshold=threshold, min_confidence=0)).rows(parts)
    names = [label.name for label in head.labels]
    for row, fits in zip(rows, expit(head.score(vectors, blank).fit_log_odds.astype(float)), strict=True):
        assert (row.status == "ok") == (row.reason is None) == (row.fit >= threshold)
        given = {tag.label: tag.fit for tag in row.tags or ()} | ({row.label: row.fit} if row.label else {})
        for label, fit in given.items():
            assert fit >= threshold and abs(fit - fits[names.index(label)]) < 1e-5
        assert given or fits.max() < threshold + 1e-6


class World:
    def __init__(self, classes=8, name_noise=0.0, seed=0):
        self.random = np.random.default_rng(seed)
        self.classes = classes
        self._shared, self._nuisance = 2.5 * self._directions(1), self._directions(4)
        self._means = self._directions(classes)
        self._names = unit_length(self._means + name_noise * self._directions(classes))

    def _directions(self, count):
        return unit_length(self.random.standard_normal((count, SIZE)))

    def draw(self, counts):
        targets = np.repeat(np.arange(self.classes), counts)
        noise = 0.45 * self.random.standard_normal((len(targets), 4)) @ self._nuisance
        vectors = self._shared + 0.7 * self._means[targets] + noise + 1.4 * self._directions(len(targets))
        return unit_length(vectors).astype(np.float32), targets

    def margins(self, vectors):
        return 25 * (vectors - unit_length(self._shared) * 0.8) @ self._names.T

    def head(self, fit=lambda vector: 1.0):
        labels = [Label(f"class {index}") for index in range(self.classes)]

        def score(pictures):
            vectors = pictures.vectors
            fits = logit([[fit(vector)] * self.classes for vector in vectors])
            return Scores(self.margins(vectors), {Margin.MATCH: fits})

        return Head(labels, np.zeros(self.classes, bool), score)
