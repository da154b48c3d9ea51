"""Says whether an image belongs to a seen class. docs/design/gates.md has the methods and figures."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import FEATURES, GATE_ARRAYS, GATE_GRAPH, GAUSSIAN, LOOP, GateRecipe
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.parallel import map_rows
from zsl_runtime.heads.loop import Loop

# Densities fall without bound, but no gate is that sure, and --favour-unseen must be able to outweigh it.
_MOST_LOG_ODDS = 12


def detector(kind: str, arrays: Mapping[str, Floats], gpu: Gpu | None = None) -> Callable[[Floats], Any]:
    """The output of a gate's graph to a score that grows with novelty."""
    if kind == GAUSSIAN:
        from zsl_runtime.heads.gaussian import GaussianScorer

        classes = GaussianScorer(arrays["means"], arrays["variances"], gpu)
        # Measured from the usual training image's, for each dimension, so that a threshold carries over
        # from the smaller spaces of validation.
        size, usual = arrays["means"].shape[1], float(np.log(math.tau * math.e * arrays["variances"]).mean())
        return lambda vector: -2 * np.logaddexp.reduce(classes.scores(vector)) / size - usual
    return Loop(arrays, gpu).score if kind == LOOP else lambda vector: vector[0].astype(np.float64)


def log_odds(scores: Any, slope: float, threshold: float) -> Any:
    return np.clip(slope * (scores - threshold), -_MOST_LOG_ODDS, _MOST_LOG_ODDS)


class Gate:
    def __init__(
        self, bundle: Bundle, recipe: GateRecipe, only_seen_labels: bool, gpu: Gpu | None = None
    ) -> None:
        self._recipe = recipe
        self._graph = bundle.load(GATE_GRAPH, OnnxRuntimeCpu)
        self._score = detector(recipe.detector, bundle.arrays(GATE_ARRAYS), gpu)
        self._threshold = recipe.unknown_threshold if only_seen_labels else recipe.threshold

    def log_odds(self, features: Floats, head_vectors: Floats) -> Reals:
        """That each image is of no seen class."""
        points = self._graph.run(features if self._recipe.reads == FEATURES else head_vectors)
        odds: Reals = log_odds(map_rows(self._score, points), self._recipe.slope, self._threshold)
        return odds
