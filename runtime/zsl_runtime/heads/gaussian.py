"""Log-densities under isometric Gaussians. numba takes a while to load, so import this only to use it."""

import math
from collections.abc import Callable
from importlib.util import find_spec

import numba
import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends import flat_index
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats, Reals, is_traced
from zsl_runtime.core.errors import DeviceError, cause_of
from zsl_runtime.core.kernels import compiled
from zsl_runtime.core.progress import log


def _squared_distances(point: Floats, means: Floats) -> NDArray[np.float64]:
    count, size = means.shape
    result = np.empty(count)
    for row in range(count):
        squared_distance = 0.0
        for column in range(size):
            gap = point[column] - means[row, column]
            squared_distance += gap * gap
        result[row] = squared_distance
    return result


_kernel = compiled(_squared_distances, fastmath={"reassoc", "contract"})


class GaussianScorer:
    """Row i scores log N(vector; means[i], variances[i] I), on as many leading columns as a mean has."""

    def __init__(self, means: Floats, variances: Floats, gpu: Gpu | None = None) -> None:
        self._means, self._variances = np.array(means, np.float32, order="C"), np.array(variances, np.float32)
        self._peaks = -0.5 * means.shape[1] * np.log(math.tau * self._variances.astype(np.float64))
        self._squared_distances: Callable[[Floats], Reals] = self._on_cpu
        self.scores(self._means[0])  # compiles, or loads the cache, before the first image
        if gpu and means.size >= flat_index.FEWEST_NUMBERS_FOR_A_GPU:
            try:
                self.move_to(gpu)
            except DeviceError as error:
                log.warning(f"Scoring {len(means):,} Gaussians on the CPU, since {error}.")

    def move_to(self, gpu: Gpu) -> None:
        # The CUDA target that numba itself ships can crash on recent drivers.
        if not (find_spec("numba_cuda") or numba.config.ENABLE_CUDASIM):
            raise DeviceError("numba-cuda is not installed")
        try:
            from zsl_runtime.backends.nvidia.gaussian_kernel import GpuDistances
        except Exception as error:  # it breaks in many ways beside a newer numba, NumPy or CUDA
            raise DeviceError(f"numba-cuda cannot be loaded ({cause_of(error).splitlines()[0]})") from error
        self._squared_distances = GpuDistances(self._means, self._on_cpu, gpu).squared

    def scores(self, vector: Floats) -> NDArray[np.float64]:
        # Always a copy, since numba would compile again for a read-only or strided array.
        squared = self._squared_distances(vector[: self._means.shape[1]].astype(np.float32))
        densities: NDArray[np.float64] = self._peaks - 0.5 * squared / self._variances
        return densities

    def _on_cpu(self, point: Floats) -> Reals:
        return np.square(point - self._means).sum(axis=1) if is_traced(point) else _kernel(point, self._means)
