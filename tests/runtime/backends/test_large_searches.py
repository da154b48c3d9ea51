import sys

import faiss
import numpy as np
import pytest

from helpers import run
from zsl_runtime.backends import flat_index
from zsl_runtime.backends.nvidia import faiss_gpu
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.heads.gaussian import GaussianScorer
from zsl_runtime.heads.loop import Loop, fit_loop
from zsl_runtime.heads.match import MatchScorer

GPU = Gpu(0, "Test GPU", "9.0", 8 << 30, False, "13.0")
VECTORS = np.random.default_rng(0).standard_normal((3000, 12), np.float32)


@pytest.fixture
def moved(monkeypatch):
    """A FAISS that claims a GPU, with its limit on results. Lists the indexes that it was given."""
    indexes = []

    class Resources:
        def setTempMemory(self, size):
            self.scratch = size

        def setPinnedMemory(self, size):
            pass

    class Index:
        error = 0

        def __init__(self, resources, device, index):
            assert resources.scratch <= 128 << 20
            indexes.append(self)
            self._index, self.searches = index, 0

        def search(self, queries, count):
            assert count <= 2048
            self.searches += 1
            values, rows = self._index.search(queries, count)
            return values + self.error, rows

    for name, value in (
        ("StandardGpuResources", Resources),
        ("index_cpu_to_gpu", Index),
        ("get_num_gpus", lambda: 1),
    ):
        monkeypatch.setattr(faiss, name, value, raising=False)
    monkeypatch.setattr(flat_index, "FEWEST_NUMBERS_FOR_A_GPU", 10_000)
    faiss_gpu._resources.cache_clear()
    return indexes


def test_a_large_match_on_the_gpu_leaves_out_only_the_lowest_scores(moved):
    biases = np.linspace(30, 0, len(VECTORS))
    expected, found = VECTORS @ VECTORS[0] + biases, MatchScorer(VECTORS, biases, GPU).scores(VECTORS[:1])[0]
    best, rest = np.split(np.argsort(-expected), [2048])
    np.testing.assert_allclose(found[best], expected[best], atol=1e-4)
    assert found[rest].max() < found[best].min() - 100


def test_only_a_large_index_on_a_sound_discrete_gpu_moves(moved, notes):
    arrays = fit_loop(VECTORS, 20)
    assert Loop(arrays, GPU).score(VECTORS[0] + 1) == pytest.approx(Loop(arrays).score(VECTORS[0] + 1))
    assert [index.searches for index in moved] == [2]
    MatchScorer(VECTORS[:100], 0, GPU)
    MatchScorer(VECTORS, 0, Gpu(0, "Orin", "8.7", 8 << 30, True, "12.6"))
    assert len(moved) == 1
    assert notes.text == "Searching 3,000 vectors on the CPU, since FAISS has no GPU build for a Jetson.\n"
    type(moved[0]).error = 1
    np.testing.assert_allclose(
        MatchScorer(VECTORS, 0, GPU).scores(VECTORS[:1])[0], VECTORS @ VECTORS[0], atol=1e-4
    )
    assert "since FAISS gives other results" in notes.text


def test_gaussians_stay_on_the_cpu_where_numba_has_no_gpu(moved, notes):
    variances = np.ones(len(VECTORS), np.float32)
    found, expected = (GaussianScorer(VECTORS, variances, gpu).scores(VECTORS[0]) for gpu in (GPU, None))
    assert np.array_equal(found, expected)
    assert notes.text.startswith("Scoring 3,000 Gaussians on the CPU, since numba")


def test_without_faiss_numpy_gives_the_same_scores(monkeypatch):
    def scores():
        arrays = fit_loop(VECTORS[:600], 20)
        novelty = [Loop(arrays).score(vector) for vector in VECTORS[595:605]]
        matches = MatchScorer(VECTORS, 0.5).scores(VECTORS[:5])
        assert np.array_equal(matches[2], MatchScorer(VECTORS, 0.5).scores(VECTORS[2:3])[0])
        return np.concatenate([arrays["reaches"], arrays["constants"], novelty, matches.ravel()])

    expected = scores()
    monkeypatch.setattr(flat_index, "_USES_FAISS", False)
    monkeypatch.setitem(sys.modules, "faiss", None)
    np.testing.assert_allclose(scores(), expected, atol=1e-4)


def test_the_cuda_kernel_agrees_with_scipy_in_the_simulator():
    script = """
import numpy as np
from scipy.stats import multivariate_normal
from zsl_runtime.backends import flat_index
from zsl_runtime.heads import gaussian
from zsl_runtime.backends.nvidia.gpus import Gpu
flat_index.FEWEST_NUMBERS_FOR_A_GPU = 100
random = np.random.default_rng(0)
means = random.standard_normal((130, 7), np.float32)
variances = random.uniform(0.1, 2, 130).astype(np.float32)
scorer = gaussian.GaussianScorer(means, variances, Gpu(0, "simulator", "9.0", 1, False, "13.0"))
gaussian._kernel, point = None, random.standard_normal(9, np.float32)
expected = [multivariate_normal.logpdf(point[:7], *own) for own in zip(means, variances)]
print(np.abs(scorer.scores(point) - expected).max())
"""
    assert float(run(script, program=[sys.executable, "-c"], env={"NUMBA_ENABLE_CUDASIM": "1"}).stdout) < 1e-3
