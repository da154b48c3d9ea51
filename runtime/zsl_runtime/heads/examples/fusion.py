"""Names and examples as one scorer. docs/design/examples.md has the method, and what each part is worth."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, softmax
from zsl_runtime.heads.examples.class_means import ClassMeans
from zsl_runtime.heads.examples.fit import ExampleFit
from zsl_runtime.heads.examples.kernel_ridge import KernelRidge
from zsl_runtime.heads.examples.name_margins import NameMargins

_EVIDENCE_WEIGHTS = (30.0, 5.5)  # against a name's 1: for poor names, and for good ones
# The examples then scale both weights by one of these factors each, which have a log-normal prior.
_LOG_FACTORS, _LOG_SPREAD = np.linspace(-2.5, 2.5, 11), 0.5
_MOST_TRIED = 500
_WEIGHTS_AGAINST_UNSEEN = (13.0, 8.0)  # of the evidence, against the labels without examples
_MOST_LOST = 0.25  # the share of the examples that those labels may win
# Kernel ridge adds to the evidence, but favours a class that has this many times the examples of another.
_RIDGE_SHARE, _MOST_UNEVEN = 0.5, 4


class Fusion:
    """Names come as the margins of `NameMargins`, and `targets` count the labels that have examples."""

    held_out_logits: Reals  # of each example, as if it were a new image

    def __init__(self, vectors: Floats, targets: NDArray[np.int64], margins: Reals) -> None:
        counts = np.bincount(targets)
        self._classes = classes = len(counts)
        self._means, self._names = ClassMeans(vectors, targets), NameMargins(margins, targets)
        held_out = self._means.held_out
        self._fit = ExampleFit(held_out, margins[:, :classes], targets, self._names)
        is_even = counts.min() > max(1, counts.max() / _MOST_UNEVEN)
        self._ridge = KernelRidge(vectors, targets) if classes > 1 and is_even else None
        names, for_ranking = self._names.corrected(margins)
        predicted = self._ridge.held_out if self._ridge else 0
        terms = np.stack([for_ranking, held_out.evidence + _RIDGE_SHARE * predicted], axis=-1)
        expected = np.array([1, self._names.between(_EVIDENCE_WEIGHTS)])
        self._weights = _likely_weights(terms, targets, expected)
        self.held_out_logits = self._joined(terms @ self._weights, names, held_out.evidence)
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
        names, for_ranking = self._names.corrected(margins)
        predicted = self._ridge.predict(vectors[:, None])[:, 0] if self._ridge else 0
        by_name, by_evidence = self._weights
        ranks = by_name * for_ranking + by_evidence * (likeness.evidence + _RIDGE_SHARE * predicted)
        logits = self._joined(ranks, names, likeness.evidence)
        logits[:, :classes] += self._lift
        return logits, fits

    def _joined(self, ranks: Reals, names: Reals, evidence: Reals) -> Reals:
        """The fitted weights rank the labels with examples, but cannot set them against the others."""
        seen, unseen = np.hsplit(names, [self._classes])
        best = (seen + self._names.between(_WEIGHTS_AGAINST_UNSEEN) * evidence).max(axis=1, keepdims=True)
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
    grid = np.array(list(product(_LOG_FACTORS, repeat=2)))
    likelihoods = np.array([softmax(terms @ weights)[truth] for weights in expected * np.exp(grid)])
    log_priors = -np.sum((grid / _LOG_SPREAD) ** 2, axis=1) / 2
    posterior = softmax(np.log(likelihoods + np.finfo(float).tiny).sum(axis=1) + log_priors)
    weights: Reals = expected * np.exp(posterior @ grid)
    return weights
