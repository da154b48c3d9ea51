"""Sets the best label that has examples against the best that has none, its rival.

It starts from what names alone would say, so that neither side is starved.
"""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.examples.ranking import Signs
from zsl_runtime.heads.examples.regression import Prior, most_probable_weights

NAME_NOISE = 1.0  # by about so much, a name's margin differs between two images of a class
# The weights of the names' lead, evidence, the rival's bias and a constant: with poor names, and good ones.
_EXPECTED = np.array([[0.7, 6.0, 0.3, 0.0], [1.0, 1.5, 0.0, 0.0]])
_SPREAD, _LEAST = np.array([0.15, 2.0, 0.1, 0.2]), np.array([0.1, 0.0, 0.0, -np.inf])
_NAMELESS_WEIGHT = 8.0  # the least weight of evidence for a label that has nothing else
_GOOD_MARGIN = 1.0
_MOST_FOR_NUMBERS = 0.8  # in logits, for the labels with examples where they are the majority


class SeenUnseenOdds:
    def __init__(
        self,
        names: Reals,
        targets: NDArray[np.int64],
        is_described: NDArray[np.bool_],
        trust: Reals,
        goodness: float,
    ) -> None:
        """`names` has each label's name margin for each example, and some label has no examples."""
        classes = len(is_described)
        self._is_described, self._weights = is_described, [1 - goodness, goodness] @ _EXPECTED
        self._usual_names = np.stack([names[targets == own].mean(axis=0) for own in range(classes)])
        # The weights are for two sides with as many labels.
        majority = np.log(classes / (names.shape[1] - classes))
        self._for_numbers = np.clip(majority, 0, _MOST_FOR_NUMBERS) * np.mean(trust**2)

    def learn(self, as_members: Signs, as_strangers: Signs, ranks: Reals, targets: NDArray[np.int64]) -> None:
        """Each example plays an image of its own class, and then one of a class without examples."""
        has_peers, is_own = np.bincount(targets)[targets] > 1, targets[:, None] == np.arange(ranks.shape[1])
        if ranks.shape[1] < 2 or not has_peers.any():
            return
        plays = (
            self._terms(as_members, ranks, np.zeros_like(is_own)),
            self._terms(as_strangers, ranks, is_own),
        )
        terms = np.concatenate([play[has_peers] for play in plays])
        self._weights = most_probable_weights(
            np.stack([terms, np.zeros_like(terms)], axis=1),
            np.repeat([0, 1], has_peers.sum()),
            Prior(self._weights, _SPREAD, _LEAST),
        )

    def log_odds(self, signs: Signs, ranks: Reals, fit_odds: Reals) -> Reals:
        """For the side that has examples. `fit_odds` is how well any of its labels fits each image."""
        terms = self._terms(signs, ranks, np.zeros(ranks.shape, bool))
        extra = max(_NAMELESS_WEIGHT - self._weights[1], 0) * ~self._is_described[ranks.argmax(axis=1)]
        odds = terms @ self._weights + extra * terms[:, 1] + self._for_numbers
        # Doubt about the examples is no reason to pick a name that hardly fits either.
        rival = signs.names[:, ranks.shape[1] :].max(axis=1)
        odds += np.maximum(_GOOD_MARGIN - rival, 0)
        # Where only one side fits at all, it wins: a row must not owe its status to a label that lost.
        odds = np.where((fit_odds < 0) & (rival >= 0), np.minimum(odds, fit_odds), odds)
        settled: Reals = np.where((rival < 0) & (fit_odds >= 0), np.maximum(odds, -rival), odds)
        return settled

    def _terms(self, signs: Signs, ranks: Reals, is_bare: NDArray[np.bool_]) -> Reals:
        """Classes that are `is_bare` count as having no examples."""
        names, rows = signs.names, np.arange(len(ranks))
        is_ours = np.zeros(names.shape, bool)
        is_ours[:, : ranks.shape[1]] = ~is_bare
        best = np.where(is_bare, -np.inf, ranks).argmax(axis=1)
        rival = np.where(is_ours, -np.inf, names).argmax(axis=1)
        lead = np.where(is_ours, names, -np.inf).max(axis=1) - names[rows, rival]
        # With no name of its own, a class is behind by as much as the rival fits better than on its examples.
        stand_in = np.maximum(self._usual_names[best, rival], 0) + NAME_NOISE
        nameless_lead = np.minimum(stand_in - names[rows, rival], np.maximum(lead, NAME_NOISE))
        lead = np.where(self._is_described[best], lead, nameless_lead)
        return np.stack(
            [lead, signs.evidence[rows, best], signs.bias[rows, rival], np.ones(len(rows))], axis=-1
        )
