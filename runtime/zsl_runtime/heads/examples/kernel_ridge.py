"""Kernel ridge regression from examples to their classes, which sees more of a class than its mean."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals

_MOST_VOTERS = 2_500  # fitting takes their cube
# The kernel falls by this share over the mean distance between examples, and the ridge is relative to that.
_SHARPNESS, _RIDGE = 0.1, 0.15


class KernelRidge:
    """About 1 for an image's class, and about 0 for the others."""

    def __init__(self, vectors: Floats, targets: NDArray[np.int64]) -> None:
        """`targets` are in order."""
        place_in_class = np.arange(len(targets)) - np.searchsorted(targets, targets)
        voters = np.argsort(place_in_class, kind="stable")[:_MOST_VOTERS]
        self._voters, classes = vectors[voters], targets[voters]
        mean_distance = 1 - float(np.sum(self._voters.mean(axis=0, dtype=np.float64) ** 2))
        self._gain = _SHARPNESS / max(mean_distance, 1e-3)
        # Each class weighs the same, however many examples it has.
        counts = np.bincount(classes, minlength=targets.max() + 1)
        ridges = _SHARPNESS * _RIDGE * counts[classes] / counts.mean()
        inverse = np.linalg.inv(self._kernel(self._voters) + np.diag(ridges))
        truth = np.eye(len(counts))[classes] - 1 / len(counts)
        weights = inverse @ truth
        self._weights = weights.astype(np.float32)
        self.held_out = self.of(vectors).astype(np.float64)
        self.held_out[voters] = truth - weights / np.diag(inverse)[:, None]

    def of(self, vectors: Floats) -> Reals:
        votes: Reals = self._kernel(vectors) @ self._weights
        return votes

    def _kernel(self, vectors: Floats) -> Floats:
        kernel: Floats = np.exp(self._gain * (vectors @ self._voters.T - 1))
        return kernel
