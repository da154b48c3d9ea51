"""Episodes of held-out classes. They pick when to stop, and turn scores into probabilities and fits."""

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.evaluation.metrics import Indices
from zsl_edge.training.episodic.network import EpisodicHead
from zsl_edge.training.episodic.sampler import Counts, Sampler
from zsl_edge.training.options import DEFAULT_SHOTS, DEFAULT_WAYS
from zsl_runtime.bundle.manifest import ScoreCalibration

_STEPS = 12
_LOST_SHARE = 0.01  # of true images here, which leaves room for harder classes
_PULL = 1e-3  # toward the plain score, without which faultless episodes would have no best scale


class HeldOutEpisodes:
    """The same episodes each time that a network is validated."""

    def __init__(self, inputs: Tensor, classes: list[Indices], trained_shots: int, seed: int) -> None:
        """`classes` holds the rows of `inputs` that each held-out class has."""
        self.inputs, starts = inputs[np.concatenate(classes)], np.cumsum([0, *map(len, classes)])
        self.ways = min(len(classes), DEFAULT_WAYS)
        self.shots = min(max(trained_shots, DEFAULT_SHOTS), max(map(len, classes)) - 1)
        sampler = Sampler(list(map(np.arange, starts[:-1], starts[1:])), self.ways, self.shots)
        random = np.random.default_rng(seed)
        self._batches = {counts: [sampler.draw(random, counts) for _ in range(_STEPS)] for counts in Counts}

    def _scores(self, head: EpisodicHead, vectors: Tensor, counts: Counts) -> tuple[Tensor, Tensor]:
        """(turns, queries, ways), and beside each score the weight of the calibration for one example."""
        batches, (images, examples) = self._batches[counts], head(vectors)
        scores = [
            head.scores(images[batch.images], examples[batch.images], batch.supports.to(vectors))
            for batch in batches
        ]
        weights = torch.cat([1 / batch.counts for batch in batches])
        return torch.cat(scores).flatten(0, 1).cpu().double(), weights.flatten(0, 1).double()

    def accuracy(self, head: EpisodicHead, vectors: Tensor, counts: Counts) -> float:
        scores = self._scores(head, vectors, counts)[0]
        return 100 * float((scores.argmax(dim=2) == torch.arange(scores.shape[1])).double().mean())

    def calibrate(self, head: EpisodicHead, vectors: Tensor) -> tuple[ScoreCalibration, ScoreCalibration]:
        """For one example and for many. A mean of many is nearer to everything, and must not win by that."""
        tried = {counts: self._scores(head, vectors, counts) for counts in Counts}
        scores, weights = (torch.cat(parts) for parts in zip(*tried.values(), strict=True))
        terms = torch.zeros(3, dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.LBFGS([terms], max_iter=100, line_search_fn="strong_wolfe")

        def logits(scores: Tensor, weights: Tensor) -> Tensor:
            for_many = terms[:2].sum().exp() * scores + terms[2]
            return weights * terms[0].exp() * scores + (1 - weights) * for_many

        def loss() -> Tensor:
            optimiser.zero_grad()
            true_class = nn.functional.log_softmax(logits(scores, weights), dim=2).diagonal(0, 1, 2)
            total = _PULL * terms.square().sum() - true_class.mean()
            torch.autograd.backward(total)
            return total

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        one_bar, most_bar = (
            float(logits(*tried[counts]).diagonal(0, 1, 2).quantile(_LOST_SHARE))
            for counts in (Counts.ONE, Counts.MOST)
        )
        reach = 1 - float(tried[Counts.MOST][1].mean())
        many_bar = one_bar + (most_bar - one_bar) / reach if reach else one_bar
        return (
            ScoreCalibration(float(terms[0].exp()), 0.0, one_bar),
            ScoreCalibration(float(terms[:2].sum().exp()), float(terms[2]), many_bar),
        )
