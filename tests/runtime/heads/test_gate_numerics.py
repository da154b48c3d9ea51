import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PyNomaly.loop import LocalOutlierProbability
from scipy.special import erf, expit, softmax
from scipy.stats import multivariate_normal

from helpers import run
from zsl_runtime.heads.gate import detector
from zsl_runtime.heads.gaussian import GaussianScorer
from zsl_runtime.heads.loop import Loop, fit_loop
from zsl_runtime.heads.routing import Routing, route

seeds = st.integers(0, 1000)


@given(seed=seeds, size=st.integers(1, 70), classes=st.integers(1, 6), distance=st.floats(0.01, 100))
def test_gaussians_agree_with_scipy(seed, size, classes, distance):
    random = np.random.default_rng(seed)
    means, variances = random.standard_normal((classes, size), np.float32), random.uniform(0.01, 3, classes)
    vector = distance * random.standard_normal(size + 3, np.float32)
    expected = [multivariate_normal.logpdf(vector[:size], *own) for own in zip(means, variances, strict=True)]
    np.testing.assert_allclose(
        GaussianScorer(means, variances).scores(vector), expected, rtol=1e-5, atol=1e-4
    )


@pytest.mark.parametrize("size", [8, 300])
def test_the_gaussian_score_is_relative_to_the_usual_distance_in_any_dimension(size):
    score = detector("gaussian", {"means": np.zeros((1, size), np.float32), "variances": np.float32([0.04])})
    assert [score(np.full(size, own, np.float32)) for own in (0.2, 0.4)] == pytest.approx([0, 3], abs=1e-5)


@settings(max_examples=10)
@given(seed=seeds, neighbours=st.integers(2, 20))
def test_loop_agrees_with_pynomaly(seed, neighbours):
    random = np.random.default_rng(seed)
    points = (random.standard_normal((60, 5)) * random.uniform(0.3, 3, (60, 1))).astype(np.float32)
    expected = LocalOutlierProbability(points.astype(float), extent=3, n_neighbors=neighbours).fit()
    arrays = fit_loop(points, neighbours)
    # PyNomaly scores the fitted points, each without itself. So does a search of the others.
    others = [
        {**arrays, **{key: np.delete(arrays[key], row, 0) for key in ("points", "reaches")}}
        for row in range(60)
    ]
    scores = [Loop(own).score(point) for own, point in zip(others, points, strict=True)]
    np.testing.assert_allclose(
        erf(scores).clip(0), expected.local_outlier_probabilities.astype(float), atol=1e-4
    )


def test_loop_survives_copies_of_one_image():
    loop = Loop(fit_loop(np.ones((6, 3), np.float32), 20))
    assert loop.score(np.ones(3, np.float32)) == pytest.approx(0)
    assert 1 < loop.score(np.zeros(3, np.float32)) < np.inf


@given(seed=seeds, odds=st.floats(-12, 12))
def test_routing_follows_its_formulas(seed, odds):
    random = np.random.default_rng(seed)
    seen, unseen = 5 * random.standard_normal(4), 5 * random.standard_normal(3) + 40

    def shares(routing):
        return softmax(np.concatenate(route(routing, seen, unseen, odds)))

    for routing, novel in ((Routing.WEIGHTED, expit(odds)), (Routing.HARD, float(odds > 0))):
        if abs(odds) > 1e-9:
            np.testing.assert_allclose(
                shares(routing), [*(1 - novel) * softmax(seen), *novel * softmax(unseen)], atol=1e-9
            )
    np.testing.assert_allclose(shares(Routing.JOINT), softmax([*seen, *unseen + odds]))


@pytest.mark.parametrize("routing", list(Routing))
def test_an_unlisted_class_does_not_vouch_for_the_listed_ones(routing):
    seen, unseen = route(routing, np.array([20.0, 0.0]), np.array([10.0]), -5, np.array([1]))
    assert unseen[0] > seen[0]


def test_the_kernel_is_compiled_once():
    script = "import numpy as n, zsl_runtime.heads.gaussian as g; g.GaussianScorer(n.ones((2, 3)), n.ones(2))"
    report = "print(sum(g._kernel.stats.cache_hits.values()), len(g._kernel.signatures))"
    options = {
        "program": [sys.executable, "-c"],
        "env": {"NUMBA_CACHE_DIR": os.fspath(Path("numba").resolve())},
    }
    assert [run(f"{script}; {report}", **options).stdout.strip() for _ in range(2)] == ["0 1", "1 1"]
