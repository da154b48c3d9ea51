"""Names for the array types that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Pixels = NDArray[np.uint8]


def unit_length(vectors: Floats) -> Floats:
    """Scale each vector along the last axis to length 1. A zero vector becomes NaN, for callers to catch."""
    with np.errstate(all="ignore"):
        scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled
