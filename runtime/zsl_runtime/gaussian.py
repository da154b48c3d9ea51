"""Log-densities under isometric Gaussians. numba takes a while to load, so import this only to use it."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from zsl_runtime.arrays import Floats


def _log_densities(point: Floats, means: Floats, variances: Floats) -> NDArray[np.float64]:
    count, size = means.shape
    result = np.empty(count)
    for row in range(count):
        squared_distance = 0.0
        for column in range(size):
            gap = point[column] - means[row, column]
            squared_distance += gap * gap
        result[row] = -0.5 * (squared_distance / variances[row] + size * math.log(math.tau * variances[row]))
    return result


_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}}
try:
    _kernel = numba.njit(cache=True, **_OPTIONS)(_log_densities)
except RuntimeError:  # numba found no folder that it may write its cache to
    _kernel = numba.njit(**_OPTIONS)(_log_densities)


class GaussianScorer:
    """Row i scores log N(vector; means[i], variances[i] I), on as many leading columns as a mean has."""

    def __init__(self, means: Floats, variances: Floats) -> None:
        self._means, self._variances = np.array(means, np.float32, order="C"), np.array(variances, np.float32)
        self.scores(self._means[0])  # compiles, or loads the cache, before the first image

    def scores(self, vector: Floats) -> NDArray[np.float64]:
        # Always a copy, since numba would compile again for a read-only or strided array.
        point = np.array(vector[: self._means.shape[1]], np.float32)
        densities: NDArray[np.float64] = _kernel(point, self._means, self._variances)
        return densities
