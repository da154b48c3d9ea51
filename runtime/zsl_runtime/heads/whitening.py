"""Plays down the directions in which images of one class differ."""

import numpy as np

from zsl_runtime.core.arrays import Floats


class Whitener:
    """Shrinks the directions in which `residuals` vary. Of low rank, so vectors may be of any length."""

    def __init__(self, residuals: Floats, ridge: float) -> None:
        """`ridge` is in multiples of the mean variance."""
        count, size = residuals.shape
        gram = residuals @ residuals.T if count < size else residuals.T @ residuals
        scatter, axes = np.linalg.eigh(gram.astype(np.float64))
        self.floor = max(ridge * float(scatter.sum()) / size, 1e-9)
        matters = scatter > 1e-3 * self.floor
        scatter, axes = scatter[matters], axes[:, matters]
        self._axes = (residuals.T @ axes / np.sqrt(scatter) if count < size else axes).astype(np.float32)
        self._changes = (np.sqrt(self.floor / (scatter + self.floor)) - 1).astype(np.float32)

    def __call__(self, vectors: Floats) -> Floats:
        whitened: Floats = vectors + (vectors @ self._axes * self._changes) @ self._axes.T
        return whitened
