"""The few weights of a blend, fitted to a handful of examples, some of which may be wrong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals, softmax

_MISLABELLED_SHARE = 0.05
_NEWTON_STEPS = 30


class Prior(NamedTuple):
    expected: Reals
    spread: Reals
    least: Reals


def most_probable_weights(terms: Reals, targets: NDArray[np.int64], prior: Prior) -> Reals:
    """Softmax regression on (examples, choices, weights). An example that nothing explains counts little."""
    precision, truth = prior.spread**-2.0, (np.arange(len(terms)), targets)
    chance = _MISLABELLED_SHARE / terms.shape[1]

    def loss(weights: Reals) -> float:
        likelihood = np.log(softmax(terms @ weights)[truth] + chance).sum()
        return float(precision @ (weights - prior.expected) ** 2 / 2 - likelihood)

    weights, lowest = prior.expected, loss(prior.expected)
    for _ in range(_NEWTON_STEPS):
        scores = softmax(terms @ weights)
        counted = scores[truth] / (scores[truth] + chance)
        centred = terms - scores[:, None, :] @ terms
        slope = counted @ centred[truth] - precision * (weights - prior.expected)
        scaled = (centred * np.sqrt(counted[:, None] * scores)[..., None]).reshape(-1, len(weights))
        curvature = scaled.T @ scaled + np.diag(precision)
        free = (weights > prior.least) | (slope > 0)
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
        trials = (np.maximum(weights + step / 2**halvings, prior.least) for halvings in range(6))
        better = next(((trial, value) for trial in trials if (value := loss(trial)) < lowest - 1e-3), None)
        if better is None:
            break
        weights, lowest = better
    return weights
