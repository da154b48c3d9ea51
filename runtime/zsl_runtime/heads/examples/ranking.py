"""Ranks the labels that have examples, with the weights that predict each example best when left out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.examples.regression import Prior, most_probable_weights

# The weights of name, name bias, evidence and votes: with poor names, and with good ones.
_EXPECTED = np.array([[0.6, 0.4, 20.0, 0.0], [1.0, 0.1, 2.5, 0.0]])
_SPREAD, _LEAST = np.array([0.3, 0.2, 5.0, 3.0]), np.array([0.0, 0.0, 2.0, 0.0])
# Votes take over much of the evidence if every class has a few examples. They favour a class that has many
# more, so they fade out as the smallest count falls to a quarter of the largest.
_WITH_VOTES = np.array([[-0.1, 0.0, -15.0, 10.0], [0.0, 0.0, 0.0, 1.5]])
_FEWEST_FOR_VOTES, _EVEN_COUNTS = 3, (0.25, 0.75)


class Signs(NamedTuple):
    """A row for each image. Among the columns, the labels that have examples come first."""

    names: Reals  # for every label, the log-odds that its name fits
    bias: Reals  # for every label, how well its name matches the examples of others
    evidence: Reals  # for each class of examples, above zero if the image is likely a member
    votes: Reals


class Ranking:
    def __init__(self, held_out: Signs, targets: NDArray[np.int64], goodness: float) -> None:
        """`goodness` of the names is from 0 to 1."""
        counts = np.bincount(targets)
        evenness = np.interp(counts.min() / counts.max(), _EVEN_COUNTS, (0, 1))
        voting = evenness if counts.min() >= _FEWEST_FOR_VOTES else 0
        terms = _terms(held_out)
        terms[counts[targets] == 1, :, 2:] = 0  # a lone example tests only the names
        terms[..., 3] *= bool(voting)
        expected = [1 - goodness, goodness] @ (_EXPECTED + voting * _WITH_VOTES)
        prior = Prior(expected, _SPREAD * [1, 1, 1, voting or 1], _LEAST)
        self._weights = most_probable_weights(terms, targets, prior)
        self.bias_weight = float(self._weights[1])

    def logits(self, signs: Signs) -> Reals:
        return _terms(signs) @ self._weights


def _terms(signs: Signs) -> Reals:
    classes = signs.evidence.shape[1]
    return np.stack(
        [signs.names[:, :classes], -signs.bias[:, :classes], signs.evidence, signs.votes], axis=-1
    )
