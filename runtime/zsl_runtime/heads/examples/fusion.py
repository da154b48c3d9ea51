"""Names and examples as one scorer. docs/design/examples.md has the method, and what each part is worth."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, softmax
from zsl_runtime.heads.examples.class_means import ClassMeans
from zsl_runtime.heads.examples.fit import ExampleFit
from zsl_runtime.heads.examples.name_margins import NameMargins

_EVIDENCE_WEIGHTS = (15.0, 7.0)  # against a name's 1: for poor names, and for good ones
# Among the labels with examples, those then scale each weight by a factor that has a log-normal prior.
_LOG_SPREAD = 0.5
_MOST_TRIED = 500
_MOST_LOST = 0.25  # the share of the examples that the labels without any may win


class Fusion:
    """Names come as the margins of `NameMargins`, and `targets` count the labels that have examples."""

    held_out_logits: Reals  # of each example, as if it were a new image

    def __init__(
        self, vectors: Floats, targets: NDArray[np.int64], margins: Reals, is_one_place: bool = False
    ) -> None:
        counts = np.bincount(targets)
        self._classes = classes = len(counts)
        self._means, self._names = ClassMeans(vectors, targets), NameMargins(margins, targets)
        held_out = self._means.held_out
        self._fit = ExampleFit(held_out, margins[:, :classes], targets, self._names, is_one_place)
        names = self._names.corrected(margins)
        self._weight = float(np.interp(self._names.quality, (0, 1), _EVIDENCE_WEIGHTS))
        terms = np.stack([names[:, :classes], held_out.evidence], axis=-1)
        expected = np.array([1, self._weight / self._means.distinctness])
        self._weights = _likely_weights(terms, targets, expected)
        self.held_out_logits = self._joined(names, held_out.evidence)
        # Classes that are much like each other give little evidence, and would all lose to the other labels.
        self._lift = _shortfall(self.held_out_logits[counts[targets] > 1], classes)
        self.held_out_logits[:, :classes] += self._lift
        # With no others to be compared with, a lone example can only be doubted by a name that fits it.
        is_lone = (counts[targets] == 1) & np.isfinite(margins[0, targets]) & (margins.max(axis=1) > 0)
        self.held_out_logits[is_lone] = margins[is_lone]

    def score(self, vectors: Floats, margins: Reals) -> tuple[Reals, Reals]:
        """Every label's logits, and the log-odds that each label with examples fits."""
        likeness, classes = self._means.likeness(vectors), self._classes
        fits = self._fit.log_odds(likeness, margins[:, :classes])
        logits = self._joined(self._names.corrected(margins), likeness.evidence)
        logits[:, :classes] += self._lift
        return logits, fits

    def _joined(self, names: Reals, evidence: Reals) -> Reals:
        """The fitted weights rank the labels with examples, but cannot set them against the others."""
        seen, unseen = np.hsplit(names, [self._classes])
        ranks = self._weights[0] * seen + self._weights[1] * evidence
        best = (seen + self._weight * evidence).max(axis=1, keepdims=True)
        return np.hstack([ranks - ranks.max(axis=1, keepdims=True) + best, unseen])


def _shortfall(logits: Reals, classes: int) -> float:
    """By how much the first `classes` labels must rise, for their own examples' logits to favour them."""
    if not logits[:, classes:].size:
        return 0
    lags = logits[:, classes:].max(axis=1) - logits[:, :classes].max(axis=1)
    return max(float(np.quantile(lags, 1 - _MOST_LOST)), 0)


def _likely_weights(terms: Reals, targets: NDArray[np.int64], expected: Reals) -> Reals:
    """For (examples, classes, 2): the posterior mean, from how well weights predict left-out examples."""
    rows = np.flatnonzero(np.bincount(targets)[targets] > 1)
    rows = rows[:: 1 + len(rows) // _MOST_TRIED]
    terms, truth = terms[rows], (np.arange(len(rows)), targets[rows])
    grid = _LOG_SPREAD * np.array(list(product(range(-5, 6), repeat=2)))
    likelihoods = np.array([softmax(terms @ weights)[truth] for weights in expected * np.exp(grid)])
    log_priors = -np.sum((grid / _LOG_SPREAD) ** 2, axis=1) / 2
    posterior = softmax(np.log(likelihoods + np.finfo(float).tiny).sum(axis=1) + log_priors)
    weights: Reals = expected * np.exp(posterior @ grid)
    return weights
