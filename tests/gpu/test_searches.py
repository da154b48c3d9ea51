import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from zsl_runtime.backends.nvidia.faiss_gpu import GpuIndex
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.heads.loop import Loop, fit_loop
from zsl_runtime.heads.match import MatchScorer

VECTORS = unit_length(np.random.default_rng(0).standard_normal((6000, 768), np.float32))


def test_faiss_matches_and_finds_neighbours(gpu):
    if not hasattr(pytest.importorskip("faiss"), "StandardGpuResources"):
        pytest.skip("faiss-gpu is not installed")
    scorer, expected = MatchScorer(VECTORS, 0, gpu), VECTORS @ VECTORS[0]
    assert isinstance(scorer._index._index, GpuIndex)
    best = np.argsort(-expected)[:2000]
    np.testing.assert_allclose(scorer.scores(VECTORS[:1])[0, best], expected[best], atol=1e-4)
    arrays, point = fit_loop(VECTORS, 20), 1.2 * VECTORS[0]
    assert Loop(arrays, gpu).score(point) == pytest.approx(Loop(arrays).score(point), rel=1e-2)


def test_the_gaussian_kernel_is_chosen_and_exact_from_any_thread(gpu, caplog):
    pytest.importorskip("numba_cuda")
    from zsl_runtime.heads.gaussian import GaussianScorer

    variances, had_row_stack = np.linspace(0.01, 1, len(VECTORS), dtype=np.float32), hasattr(np, "row_stack")
    scorer = GaussianScorer(VECTORS, variances, gpu)
    assert "on the CPU" not in caplog.text
    assert type(scorer._squared_distances.__self__).__name__ == "GpuDistances"
    assert hasattr(np, "row_stack") == had_row_stack
    with ThreadPoolExecutor(4) as pool:
        for point, found in zip(VECTORS[:20], pool.map(scorer.scores, VECTORS[:20]), strict=True):
            squared = np.square(VECTORS - point).sum(axis=1, dtype=np.float64)
            expected = -0.5 * (squared / variances + len(point) * np.log(math.tau * variances))
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-2)
