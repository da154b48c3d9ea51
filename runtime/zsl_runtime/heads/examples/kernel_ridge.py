"""Kernel ridge regression from examples to their classes, which sees more of a class than its mean."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals

_MOST_FITTED = 2_500  # fitting takes their cube
_SHARPNESS = 0.1  # the kernel falls by this share over the mean distance between examples
_RIDGE = 0.015


class KernelRidge:
    """Predicts about 1 more for an image's class than for the others."""

    held_out: Reals  # for each example, as if it had been left out

    def __init__(self, vectors: Floats, targets: NDArray[np.int64]) -> None:
        """`targets` are in order."""
        place_in_class = np.arange(len(targets)) - np.searchsorted(targets, targets)
        fitted = np.argsort(place_in_class, kind="stable")[:_MOST_FITTED]
        self._examples, classes = vectors[fitted], targets.max() + 1
        sizes = np.bincount(targets[fitted], minlength=classes)
        ridges = _RIDGE * sizes[targets[fitted]] / sizes.mean()  # so that each class weighs the same
        self._gain = _SHARPNESS / max(float(self._examples.var(axis=0).sum()), 1e-3)
        inverse = np.linalg.inv(self._kernel(self._examples) + np.diag(ridges))
        truth = np.eye(classes)[targets[fitted]] - 1 / classes
        weights = inverse @ truth
        self._weights = weights.astype(np.float32)
        self.held_out = self.predict(vectors).astype(np.float64)
        self.held_out[fitted] = truth - weights / np.diag(inverse)[:, None]

    def predict(self, vectors: Floats) -> Reals:
        predicted: Reals = self._kernel(vectors) @ self._weights
        return predicted

    def _kernel(self, vectors: Floats) -> Floats:
        kernel: Floats = np.exp(self._gain * (vectors @ self._examples.T - 1))
        return kernel
