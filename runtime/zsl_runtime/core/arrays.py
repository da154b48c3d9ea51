"""Names for the array types that pass between modules."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
Real = TypeVar("Real", bound=np.floating[Any])


def unit_length(vectors: Floats) -> Floats:
    """Scale each vector along the last axis to length 1. A zero vector becomes NaN, for callers to catch."""
    with np.errstate(all="ignore"):
        scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def softmax(logits: NDArray[Real]) -> NDArray[Real]:
    """Along the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    scores: NDArray[Real] = odds / odds.sum(axis=-1, keepdims=True)
    return scores


def sigmoid(logits: Any) -> Reals:
    shares: Reals = 0.5 + 0.5 * np.tanh(np.asarray(logits, np.float64) / 2)  # this form cannot overflow
    return shares
