"""Local Outlier Probabilities (Kriegel et al. 2009), over exact FAISS neighbours."""

import math
from collections.abc import Mapping

import numpy as np

from zsl_runtime.backends.flat_index import FlatIndex, nearest_neighbours
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats, Reals

_EXTENT = 3
_TINY = 1e-6  # copies of one image are at distance zero


def fit_loop(points: Floats, neighbours: int) -> dict[str, Floats]:
    """The arrays that `Loop` takes. No point counts as its own neighbour."""
    neighbours = min(neighbours, len(points) - 1)
    squared, rows = nearest_neighbours(points, neighbours + 1)
    reaches = _reach(squared[:, 1:])
    factors = reaches / reaches[rows[:, 1:]].mean(axis=1) - 1
    normaliser = max(_EXTENT * math.sqrt(np.square(factors).mean()), _TINY)
    return {"points": points, "reaches": reaches, "constants": np.array([neighbours, normaliser], np.float32)}


class Loop:
    def __init__(self, arrays: Mapping[str, Floats], gpu: Gpu | None = None) -> None:
        self._index = FlatIndex(arrays["points"], by_inner_product=False, gpu=gpu)
        self._reaches = arrays["reaches"]
        self._neighbours, self._normaliser = int(arrays["constants"][0]), float(arrays["constants"][1])

    def score(self, vector: Floats) -> Reals:
        """The outlier probability is max(0, erf(score)). That saturates, so the gate calibrates the score."""
        squared, rows = self._index.search(vector, self._neighbours)
        factor = _reach(squared[None])[0] / np.asarray(self._reaches, like=vector)[rows].mean() - 1
        score: Reals = np.divide(factor, self._normaliser * math.sqrt(2), dtype=np.float64)
        return score


def _reach(squared_distances: Floats) -> Floats:
    """Each row's root mean square distance to its neighbours."""
    reaches: Floats = np.sqrt(squared_distances.mean(axis=1).clip(_TINY**2))
    return reaches
