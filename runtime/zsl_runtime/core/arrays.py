"""Names for the array types that pass between modules."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
Real = TypeVar("Real", bound=np.floating[Any])


def is_traced(array: object) -> bool:
    """Whether it stands in for an array while a portable graph is written. FAISS and numba cannot read it."""
    return hasattr(array, "through_graph")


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


def soft_maximum(logits: Reals, temperature: float = 1) -> Reals:
    """Along the last axis, which is kept: a maximum to which the runners-up add something too."""
    best = logits.max(axis=-1, keepdims=True)
    odds = np.exp((logits - best) / temperature, order="C")  # so that no last digit depends on the batch
    maximum: Reals = best + temperature * np.log(odds.sum(axis=-1, keepdims=True))
    return maximum


def sigmoid(logits: Any) -> Reals:
    shares: Reals = 0.5 + 0.5 * np.tanh(np.divide(logits, 2, dtype=np.float64))  # this form cannot overflow
    return shares
