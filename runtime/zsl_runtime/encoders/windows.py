"""A vector for each of 7 x 7 windows of a picture, in the same space as the whole picture's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats

ACROSS = 7
COUNT = ACROSS * ACROSS


@dataclass(frozen=True)
class Windows:
    """By rows, from the top left. They are rounded at once, so that a cached run sees the same values."""

    levels: NDArray[np.int8]  # (windows, dimensions)
    steps: Floats  # (windows,)

    @classmethod
    def of(cls, unit_vectors: Floats) -> "Windows":
        steps = np.abs(unit_vectors).max(axis=1) / np.float32(127)
        return cls(np.rint(unit_vectors / steps[:, None]).astype(np.int8), steps)

    @property
    def vectors(self) -> Floats:
        """(windows, dimensions), of unit length."""
        return self.levels * self.steps[:, None]

    def to_bytes(self) -> bytes:
        return self.steps.tobytes() + self.levels.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Windows":
        steps = np.frombuffer(content, np.float32, COUNT)
        return cls(np.frombuffer(content, np.int8, offset=steps.nbytes).reshape(COUNT, -1), steps)
