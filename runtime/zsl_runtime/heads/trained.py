"""Scores features with a trained head: its image graph, a scorer for each kind of label, and its gate."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import GAUSSIAN, IMAGE_HEAD_GRAPH, MATCH, PAIR, PAIR_GRAPH, HeadRecipe
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.heads.gate import Gate
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.routing import Routing, route


class TrainedScorer:
    def __init__(
        self,
        bundle: Bundle,
        recipe: HeadRecipe,
        seen: Floats,
        listed: NDArray[np.intp],
        unseen: Floats,
        gpu: Gpu | None = None,
    ) -> None:
        """`seen` and `unseen` are class vectors. The run's seen labels are the `listed` rows of the first."""
        self._recipe, self._listed = recipe, listed
        self._image_head = bundle.load(IMAGE_HEAD_GRAPH, OnnxRuntimeCpu)
        has_pairs = PAIR in (recipe.seen_scorer, recipe.unseen_scorer)
        pair = bundle.load(PAIR_GRAPH, OnnxRuntimeCpu) if has_pairs else None
        # On the CPU, which leaves out no tail: the listed classes might all be in it.
        self._seen = _scorer(pair, recipe.seen_scorer, seen if len(listed) else seen[:0], None)
        self._unseen = _scorer(pair, recipe.unseen_scorer, unseen, gpu)
        self._gate = Gate(bundle, recipe.gate, not len(unseen), gpu) if recipe.gate else None

    def score(self, features: Floats, favour_unseen: float) -> tuple[Reals, Reals, float | None]:
        """The logits of the seen and of the unseen labels, and the gate's log-odds of novelty."""
        recipe, vector = self._recipe, self._image_head.run(features[None])[0]
        seen, unseen = (recipe.scale * scores(vector) for scores in (self._seen, self._unseen))
        routing, shift, novel = Routing.JOINT, recipe.seen_penalty + favour_unseen, None
        if self._gate and recipe.gate:
            odds = self._gate.log_odds(features, vector)
            routing, novel = Routing(recipe.gate.routing), odds + favour_unseen
            shift += recipe.gate.weight * odds
        if not (len(seen) and len(unseen)):
            return seen[self._listed], unseen, novel
        return *route(routing, seen, unseen, shift, self._listed), novel


def _scorer(
    pair: OnnxRuntimeCpu | None, kind: str, classes: Floats, gpu: Gpu | None
) -> Callable[[Floats], NDArray[np.float64]]:
    """A class vector ends in its bias for `match`, and in its variance for `gaussian`."""
    if not len(classes):
        return lambda vector: np.zeros(0)
    if kind == MATCH:
        return MatchScorer(classes[:, :-1], classes[:, -1], gpu).scores
    if kind == GAUSSIAN:
        from zsl_runtime.heads.gaussian import GaussianScorer

        return GaussianScorer(classes[:, :-1], classes[:, -1], gpu).scores
    assert pair

    def compare(vector: Floats) -> NDArray[np.float64]:
        images = np.broadcast_to(vector, (len(classes), len(vector)))
        return pair.run(np.concatenate([images, classes], axis=1)).astype(np.float64)

    return compare
